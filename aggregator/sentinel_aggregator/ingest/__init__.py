"""Takes in what agents send, and commits what follows from it."""
