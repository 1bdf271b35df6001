"""The types of the aggregator's settings, with one module for each table."""
