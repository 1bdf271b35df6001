"""Scores Node Sentinel and its baselines against the simulated truth."""
