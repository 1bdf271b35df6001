"""The current state of the fleet, in memory."""
