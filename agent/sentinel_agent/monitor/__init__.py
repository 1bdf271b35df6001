"""Feeds one live node's sources into the triage engine."""
