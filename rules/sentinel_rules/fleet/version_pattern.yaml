# A fault that keeps to one driver, VBIOS or GPU model far more than that one's share of the fleet explains.

span: 7d
at_least: 5
# How many times as likely a node with it must be to have the fault as a node without.
ratio: 3
# The most that chance may account for, over all versions and failure classes that were tried.
by_chance: 0.001
