about: A GPU prints the same Xid over and over. That is one finding with a count, in a few windows.
steps:
  - {at: 10m, do: fault, nodes: gpu0002, kind: uncontained-flood}
  - {at: 11m, do: log, nodes: gpu0002, times: 47000, text: "NVRM: Xid (PCI:{gpu}): 95, pid=7, name=python3, Ch 00000008"}
  - at: 45m
    do: expect
    incidents: [{nodes: gpu0002, action: RESET_GPU, findings: 1, occurrences: 1, says: "50,000 x"}]
    windows_at_most: 8
    pages: 1
