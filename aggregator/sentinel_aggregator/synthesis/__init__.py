"""Asks a language model about each incident, and validates its answer against the evidence."""
