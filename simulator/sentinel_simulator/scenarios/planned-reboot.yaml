about: Many nodes reboot on purpose. Their links drop while the switches start, and that is no fault.
fleet: {nodes: 48}
automation: {mode: automatic}
steps:
  - {at: 10m, do: reboot, nodes: "gpu[0001-0048]", every: 2s}
  - {at: 40m, do: expect, incidents: [], pages: 0, states: {healthy: "gpu[0001-0048]"}}
  - {at: 40m, do: expect, done: {drain: 0}}
