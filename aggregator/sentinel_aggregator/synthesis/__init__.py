"""Asks a language model about each incident, and holds its answer to a contract."""
