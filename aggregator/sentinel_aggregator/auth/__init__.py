"""Nodes' keys, and the tokens of nodes and people."""
