"""Answers about the fleet. The API and the pages both call these, and add nothing of their own."""
