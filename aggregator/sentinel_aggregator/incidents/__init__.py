"""Places findings in incidents, and takes each incident through its states."""
