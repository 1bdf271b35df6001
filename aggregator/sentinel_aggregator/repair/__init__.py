"""Takes a faulty node out of service, repairs it and returns it, as far as its cluster's policy allows."""
