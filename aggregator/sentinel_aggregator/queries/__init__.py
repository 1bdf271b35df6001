"""Read-only queries about the fleet, shared by the API and the pages."""
