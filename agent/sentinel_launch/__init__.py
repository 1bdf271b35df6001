"""The launch wrapper, which a job's user runs. It is no part of the daemon."""
