about: A fault that no reading can clear is resolved by a person, once on the node and once at the centre.
steps:
  - {at: 10m, do: log, nodes: "gpu[0002,0005]", text: "NVRM: Xid (PCI:{gpu}): 54, Auxiliary power is not connected to the GPU board"}
  - {at: 11m, do: expect, states: {failed: "gpu[0002,0005]"}}
  - {at: 1h, do: agent, nodes: gpu0002, will: resolve}
  - {at: 1h, do: resolve, nodes: gpu0005, did: DRAIN_NODE}
  - at: 2h
    do: expect
    incidents:
      - {nodes: gpu0002, state: probation, says: It was repaired}
      - {nodes: gpu0005, state: probation, says: Resolved by DRAIN_NODE}
    states: {healthy: "gpu[0001-0008]"}
