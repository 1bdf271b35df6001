"""Reads NVML in a child process, so that a hung driver cannot block the agent."""
