"""Parses text into observations: log prefixes, kernel messages and the fields in their bodies."""
