"""Receives what agents send, and commits the changes that follow from it."""
