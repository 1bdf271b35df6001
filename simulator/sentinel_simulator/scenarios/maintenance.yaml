about: A rack is switched off in a planned window. Nothing pages, until the window ends with it still off.
fleet: {nodes: 32}
steps:
  - {at: 10m, do: maintenance, nodes: "gpu[0001-0016]", lasts: 2h}
  - {at: 20m, do: fault, nodes: "gpu[0001-0016]", kind: host-crash}
  - {at: 2h, do: expect, incidents: [], pages: 0, states: {maintenance: "gpu[0001-0016]", silent: ""}}
  - {at: 140m, do: expect, incidents: [{kind: shared, subject: rack=r01}], states: {silent: "gpu[0001-0016]"}, pages: 1}
