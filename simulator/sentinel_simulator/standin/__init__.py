"""Everything that runs real processes: stand-in GPU hosts, aggregators, schedulers and databases."""
