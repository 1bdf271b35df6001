"""A stand-in GPU host, on which the real agent runs for the system tests and its benchmark."""
