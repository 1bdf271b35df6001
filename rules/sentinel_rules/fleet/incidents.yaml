# The life of an incident. A site overrides any key here in fleet/incidents.yaml of its rule folder.

# Faults on one node this close together are one incident: one person deals with them in one visit.
join_within: 10m
# In the InfiniteHBD trace 22% of returns to service failed again within a day, and 9% more within a week.
probation: 24h
# A node is silent once its heartbeat is this late. At the usual interval that is three missed in a row.
silent_after: 60s
# How long a finished incident can still be regrouped, when a node sends its backlog late.
regroup_within: 24h
# A saved log never clears a finding, so imported incidents leave the list after this long.
imported_for: 7d
# Faults older than this no longer count towards a node's history. They stay in the store.
remember_for: 365d
