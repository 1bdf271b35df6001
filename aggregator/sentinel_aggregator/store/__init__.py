"""The store. Its records are the source of truth, from which everything else can be rebuilt."""
