about: A job has page faults of its own on several nodes, and no hardware fault came first. The job is to blame.
fleet: {nodes: 16}
automation: {mode: automatic}
steps:
  - {at: 1m, do: start-job, nodes: "gpu[0001-0016]"}
  - {at: 10m, do: log, nodes: "gpu[0003,0007]", text: "NVRM: Xid (PCI:{gpu}): 31, pid={pid}, name={program}, Ch 00000008, intr 00000000. MMU Fault"}
  - {at: 11m, do: log, nodes: "gpu[0008-0016]", text: "NVRM: Xid (PCI:{gpu}): 45, pid={pid}, name={program}, Ch 00000008"}
  - {at: 12m, do: expect, incidents: [{kind: job, action: CHECK_APPLICATION, blame: application}], pages: 0}
  - {at: 1h, do: expect, incidents: []}
  - {at: 1h, do: expect, done: {drain: 0}}
