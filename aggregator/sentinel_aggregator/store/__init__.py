"""The store: records are the truth, and everything else can be rebuilt from them."""
