"""Fleet rules, which find what shows only across nodes. Their thresholds are YAML in the rules package."""
