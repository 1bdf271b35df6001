"""Scenarios: a small fleet, what happens to it and when, and what we then expect to see."""
