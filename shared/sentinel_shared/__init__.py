"""What agent, aggregator and client agree on: records, vocabulary, wire format and rules."""

__version__ = "0.2.0"
