"""What launches teach: their records, what to know before the next, and the model's hypotheses."""
