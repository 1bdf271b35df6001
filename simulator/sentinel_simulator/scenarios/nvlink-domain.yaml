about: The nodes of one NVLink domain lose links together, so what they share comes first.
fleet: {nodes: 64}
steps:
  - {at: 10m, do: fault, nodes: "gpu[0009-0015]", every: 1s, kind: nvlink}
  - {at: 15m, do: expect, incidents: [{kind: shared, subject: nvlink_domain=d02, nodes: "gpu[0009-0015]"}], pages: 1}
