"""The changes that a person can ask for."""
