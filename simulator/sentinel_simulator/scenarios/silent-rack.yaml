about: A rack loses power. One page, and no claim that any GPU is broken.
fleet: {nodes: 64}
automation: {mode: automatic}
steps:
  - {at: 10m, do: fault, nodes: "gpu[0033-0048]", every: 0.5s, kind: host-crash}
  - at: 15m
    do: expect
    incidents: [{kind: shared, subject: rack=r03, nodes: "gpu[0033-0048]", drain: false}]
    states: {silent: "gpu[0033-0048]", failed: ""}
    pages: 1
  - {at: 15m, do: expect, done: {drain: 0}}
