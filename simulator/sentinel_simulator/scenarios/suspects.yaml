about: A job fails with no fault in sight. Nodes that had just gone silent, rebooted or lost a link are ranked.
fleet: {nodes: 16}
steps:
  - {at: 1m, do: start-job, nodes: "gpu[0001-0016]"}
  - {at: 2m, do: change, nodes: gpu0012, nvml_permitted: false}
  - {at: 10m, do: fault, nodes: gpu0004, kind: link-bounce}
  - {at: 11m, do: fault, nodes: gpu0009, kind: host-crash}
  - {at: 15m, do: log, nodes: "gpu[0001-0003,0005-0008]", text: "NVRM: Xid (PCI:{gpu}): 45, pid={pid}, name={program}, Ch 00000008"}
  - at: 17m
    do: expect
    incidents:
      - {kind: job, action: NEEDS_HUMAN_REVIEW, blame: unknown, drain: false, first_suspect: gpu0009, unseen: "gpu[0009,0012]"}
      - {nodes: gpu0009, says: The node is silent, drain: false}
      - {nodes: gpu0004, action: MONITOR}
    states: {failed: ""}
