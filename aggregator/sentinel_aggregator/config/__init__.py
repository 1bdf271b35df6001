"""Every table of the aggregator's settings."""
