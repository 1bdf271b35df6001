about: Wrong clocks neither hide a group that failed together, nor make one of nodes that failed hours apart.
fleet: {nodes: 64}
steps:
  - {at: 1m, do: change, nodes: gpu0001, clock_ahead: 7200}
  - {at: 1m, do: change, nodes: gpu0013, clock_ahead: -86400}
  - {at: 10m, do: fault, nodes: "gpu[0001,0005,0013,0016]", kind: power-supply}
  - {at: 1h, do: change, nodes: gpu0037, clock_ahead: -3600}
  - {at: 1h, do: change, nodes: gpu0045, clock_ahead: -7200}
  - {at: 2h, do: fault, nodes: "gpu[0033,0037,0045]", every: 1h, kind: power-supply}
  - at: 5h
    do: expect
    incidents:
      - {kind: shared, subject: rack=r01, nodes: "gpu[0001,0005,0013,0016]"}
      - {kind: node, nodes: gpu0033}
      - {kind: node, nodes: gpu0037}
      - {kind: node, nodes: gpu0045}
