about: The journal is rotated away before the agent has read it. The gap is shown, not passed over.
steps:
  - {at: 10m, do: agent, nodes: gpu0002, will: stop}
  - {at: 11m, do: log, nodes: gpu0002, text: "NVRM: Xid (PCI:{gpu}): 31, pid={pid}, name={program}, Ch 00000008, intr 00000000. MMU Fault"}
  - {at: 12m, do: change, nodes: gpu0002, rotate_journal: true}
  - {at: 13m, do: agent, nodes: gpu0002, will: start}
  - {at: 14m, do: expect, incidents: [], sources: {gpu0002: "kernel log degraded: journal; a gap"}}
