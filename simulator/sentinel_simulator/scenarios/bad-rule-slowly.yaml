about: A mistaken rule condemns one node after another. The breaker trips, and stays so until a person resets it.
fleet: {nodes: 16}
automation: {mode: automatic, limits: {drains_within: 2h}}
rules:
  - {id: xid-43, action: REBOOT_NODE, drain: true, blame: hardware, reason: A mistake., source: nobody}
steps:
  - {at: 10m, do: log, nodes: "gpu[0001-0016]", every: 25m, text: "NVRM: Xid (PCI:{gpu}): 43, pid={pid}, name={program}, Ch 00000008"}
  - {at: 5h, do: restart-aggregator}
  - at: 12h
    do: expect
    out: ""
    done: {drain: 3, reboot: 3}
    attempts: [{nodes: "gpu[0001-0003]", status: on probation}, {nodes: "gpu[0004-0016]", held: breaker}]
  - {at: 13h, do: automation, will: reset-breaker}
  - {at: 18h, do: expect, out: "", done: {drain: 6}}
