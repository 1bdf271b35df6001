"""Real schedulers of our own, on loopback and in a folder, for the tests and the benchmark."""
