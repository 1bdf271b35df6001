about: A GPU falls off the bus 17 seconds before the agent starts. The new boot is read from its start.
steps:
  - {at: 3m, do: reboot, nodes: gpu0002, agent_after: 60s}
  - {at: 643s, do: log, nodes: gpu0002, text: "NVRM: Xid (PCI:{gpu}): 79, GPU has fallen off the bus."}
  - {at: 690s, do: expect, incidents: [{nodes: gpu0002, action: REBOOT_NODE, state: open}]}
