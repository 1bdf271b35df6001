"""The HTTP API and the pages, which call the same queries."""
