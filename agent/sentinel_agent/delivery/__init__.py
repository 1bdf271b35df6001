"""Turns findings into windows, spools them and sends them."""
