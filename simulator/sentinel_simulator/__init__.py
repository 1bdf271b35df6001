"""The simulator: demo, scenarios, scoring and benchmarks, with no GPU."""
