"""The aggregator: stores what agents find and holds the state of the fleet."""
