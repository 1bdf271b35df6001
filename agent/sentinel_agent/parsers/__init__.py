"""From text to observations: log prefixes, kernel messages, and what their bodies encode."""
