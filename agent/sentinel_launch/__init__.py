"""`sentinel-launch`, the wrapper that a job's user runs. It is not part of the daemon."""
