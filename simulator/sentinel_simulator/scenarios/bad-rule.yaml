about: A mistaken rule condemns every node at once. Drains stop at the limit, and nothing is rebooted.
fleet: {nodes: 64}
automation: {mode: automatic}
rules:
  - {id: xid-43, action: REBOOT_NODE, drain: true, blame: hardware, reason: A mistake., source: nobody}
steps:
  - {at: 1m, do: start-job, nodes: "gpu[0001-0064]"}
  - {at: 10m, do: log, nodes: "gpu[0001-0064]", every: 0.2s, text: "NVRM: Xid (PCI:{gpu}): 43, pid={pid}, name={program}, Ch 00000008"}
  - {at: 12m, do: end-job, nodes: "gpu[0001-0064]"}
  - {at: 15m, do: expect, states: {failed: "gpu[0001-0064]"}, done: {drain: 3, reboot: 0}, pages: 1}
  # Not even a person who approves them all gets past the limits.
  - {at: 16m, do: approve, nodes: "gpu[0001-0064]"}
  - {at: 1h, do: expect, out: "", done: {drain: 3, reboot: 3}}
