"""Runs recorded faults through other rules, and shows which verdicts would change."""
