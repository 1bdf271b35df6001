about: The driver asks for a reset through NVML alone, with no Xid.
steps:
  - {at: 10m, do: fault, nodes: gpu0002, kind: quiet-reset-request}
  - {at: 11m, do: expect, incidents: [{nodes: gpu0002, action: RESET_GPU, drain: true}]}
  - {at: 20m, do: reset, nodes: gpu0002}
  - {at: 30m, do: expect, incidents: [{state: probation}], states: {failed: ""}}
