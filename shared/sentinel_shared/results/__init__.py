"""The results of hardware tests, and the parsers that read them from a test's output."""
