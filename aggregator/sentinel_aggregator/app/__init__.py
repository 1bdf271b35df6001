"""Assembles the parts into the running aggregator, and holds its command line."""
