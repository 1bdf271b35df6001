"""The agent: reads a host or a saved log, triages it, and ships the findings."""
