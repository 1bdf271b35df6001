about: Firmware timeouts keep to a driver that an eighth of the fleet has. Other faults fall anywhere.
fleet: {nodes: 128}
steps:
  - {at: 1m, do: change, nodes: "gpu[0001-0016]", driver: 580.65.06}
  - {at: 1h, do: fault, nodes: "gpu[0001-0007,0090]", every: 5h, kind: gsp-timeout}
  - {at: 2h, do: fault, nodes: "gpu[0010,0030,0050,0070,0100,0120]", every: 5h, kind: double-bit}
  - {at: 2d, do: expect, patterns: ["7 of the 8 nodes with firmware failure in the last 7d have driver 580.65.06, which only 16 of 128"]}
