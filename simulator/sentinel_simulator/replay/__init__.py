"""Runs what has already happened through other rules, and shows which verdicts would change."""
