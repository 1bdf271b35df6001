"""The triage engine. It has no I/O and no clock: observations go in, findings come out."""
