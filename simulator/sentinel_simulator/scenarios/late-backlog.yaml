about: Faults are grouped by when they happened. Those that merely arrive together stay apart, and a late culprit is named.
fleet: {nodes: 32}
steps:
  - {at: 1m, do: start-job, nodes: "gpu[0017-0024]"}
  - {at: 5m, do: agent, nodes: "gpu[0001,0005,0013]", every: 20m, will: disconnect}
  - {at: 1h, do: fault, nodes: "gpu[0001,0005,0013]", every: 1h, kind: power-supply}
  - {at: 4h, do: agent, nodes: gpu0020, will: disconnect}
  - {at: 241m, do: fault, nodes: gpu0020, kind: off-bus}
  - {at: 245m, do: log, nodes: "gpu[0017-0019]", text: "NVRM: Xid (PCI:{gpu}): 45, pid={pid}, name={program}, Ch 00000008"}
  - {at: 6h, do: agent, nodes: "gpu[0001,0005,0013,0020]", will: connect}
  - at: 365m
    do: expect
    incidents:
      - {kind: node, nodes: gpu0001}
      - {kind: node, nodes: gpu0005}
      - {kind: node, nodes: gpu0013}
      - {culprit: gpu0020, bystanders: "gpu[0017-0019]"}
