"""The long-running process: its loop, its control socket and what it reports."""
