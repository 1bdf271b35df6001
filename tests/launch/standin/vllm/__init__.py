"""A stand-in for vLLM. It logs as 0.25.1 does, and fails as its model's config.json tells it to."""
