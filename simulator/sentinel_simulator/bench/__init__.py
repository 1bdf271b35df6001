"""Benchmarks. Each module has `run(quick)`, which returns its figures."""
