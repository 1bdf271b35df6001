"""A simulated fleet on a virtual clock: simulated machines under the real agent and aggregator code."""
