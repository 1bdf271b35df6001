about: One job's end prints Xid 45 on 77 healthy nodes. That is one incident, and it drains nothing.
fleet: {nodes: 80}
automation: {mode: automatic}
steps:
  - {at: 1m, do: start-job, nodes: "gpu[0001-0077]"}
  - {at: 10m, do: log, nodes: "gpu[0001-0077]", every: 0.1s, text: "NVRM: Xid (PCI:{gpu}): 45, pid={pid}, name={program}, Ch 00000008"}
  - at: 12m
    do: expect
    incidents: [{kind: job, nodes: "gpu[0001-0077]", drain: false, blame: unknown, culprit: ""}]
    states: {healthy: "gpu[0001-0080]"}
    pages: 0
  - {at: 12m, do: expect, done: {drain: 0}}
