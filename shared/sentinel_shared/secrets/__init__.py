"""Masks secrets in text and in whole records."""
