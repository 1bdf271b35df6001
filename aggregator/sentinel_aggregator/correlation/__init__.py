"""Fleet rules: what only shows across nodes. Their thresholds are YAML, in the rules package."""
