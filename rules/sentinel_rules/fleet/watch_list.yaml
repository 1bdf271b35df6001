# Nodes that are likelier than most to fail again. History alone never drains.

# A fault within this span of the node's return to service belongs to the same episode.
episode_gap: 24h
# An episode counts 1 when it ends, and half as much after each of these. It is the ladder's span.
half_life: 30d
# More than one episode's worth, so that a single fault puts no node on the list.
at_least: 1.2
