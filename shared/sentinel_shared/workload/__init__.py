"""Reads a job's own output: what failed, in which layer, and what would correct it."""
