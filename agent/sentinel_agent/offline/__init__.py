"""Triage of saved logs and of rules' examples."""
