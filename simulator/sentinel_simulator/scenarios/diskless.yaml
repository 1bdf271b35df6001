about: A node forgets everything at each boot. Its first Xid 79 still clears, and its second still escalates.
fleet: {diskless: true}
steps:
  - {at: 10m, do: fault, nodes: gpu0002, kind: off-bus}
  - {at: 20m, do: reboot, nodes: gpu0002}
  - {at: 1h, do: expect, incidents: [{state: probation}], states: {failed: ""}}
  - {at: 3h, do: fault, nodes: gpu0002, kind: off-bus}
  - {at: 185m, do: expect, incidents: [{action: RUN_DIAGNOSTICS, relapse: true}]}
  - {at: 190m, do: reboot, nodes: gpu0002}
  - {at: 5h, do: expect, incidents: [{action: RUN_DIAGNOSTICS, state: open}], states: {failed: gpu0002}}
