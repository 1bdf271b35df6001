"""The `sentinel` command, on-call's client of the aggregator's HTTP API."""
