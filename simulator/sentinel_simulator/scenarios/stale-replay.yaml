about: A node sends an old fault late, after a reboot has cured it. It is recorded, and wakes nobody.
automation: {mode: automatic}
steps:
  - {at: 5m, do: agent, nodes: gpu0002, will: disconnect}
  - {at: 10m, do: fault, nodes: gpu0002, kind: off-bus}
  - {at: 20m, do: reboot, nodes: gpu0002}
  - {at: 1h, do: agent, nodes: gpu0002, will: connect}
  - {at: 62m, do: expect, incidents: [{state: probation, action: REBOOT_NODE}], states: {failed: ""}, pages: 0}
  - {at: 62m, do: expect, done: {drain: 0}}
