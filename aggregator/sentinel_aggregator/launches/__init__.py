"""Stores launch records, answers preflight questions from them, and asks the model about new failures."""
