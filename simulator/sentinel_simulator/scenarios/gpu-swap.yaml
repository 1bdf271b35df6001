about: A GPU that meets the vendor's criteria is replaced. The new one does not inherit its fault.
steps:
  - {at: 10m, do: fault, nodes: gpu0002, kind: remap-failure}
  - {at: 12m, do: expect, incidents: [{action: OPEN_RMA}], states: {failed: gpu0002}}
  - {at: 1h, do: swap-gpu, nodes: gpu0002}
  - {at: 2h, do: expect, incidents: [{state: probation, says: The GPU was replaced}], states: {failed: ""}}
  - {at: 26h, do: expect, incidents: []}
