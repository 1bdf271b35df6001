about: One GPU falls off the bus, and its job ends on 200 nodes. That node is the culprit; the rest are bystanders.
fleet: {nodes: 200}
steps:
  - {at: 1m, do: start-job, nodes: "gpu[0001-0200]"}
  - {at: 10m, do: fault, nodes: gpu0137, kind: off-bus}
  - {at: 20m, do: log, nodes: "gpu[0001-0136,0138-0200]", every: 0.01s, text: "NVRM: Xid (PCI:{gpu}): 45, pid={pid}, name={program}, Ch 00000008"}
  - at: 22m
    do: expect
    incidents: [{culprit: gpu0137, nodes: gpu0137, bystanders: "gpu[0001-0136,0138-0200]", action: REBOOT_NODE}]
    states: {failed: gpu0137}
    pages: 1
