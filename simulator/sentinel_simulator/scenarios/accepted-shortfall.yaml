about: A port of a diskless node is unplugged on purpose. The node stays out until a person accepts that, and a boot does not undo it.
fleet: {diskless: true}
automation: {mode: automatic}
steps:
  - {at: 10m, do: fault, nodes: gpu0002, kind: cable}
  - {at: 20m, do: resolve, nodes: gpu0002, did: NONE, refused: true}
  - {at: 1h, do: expect, out: gpu0002}
  - {at: 61m, do: accept, nodes: gpu0002}
  - {at: 65m, do: resolve, nodes: gpu0002, did: NONE}
  - {at: 90m, do: expect, out: ""}
  - {at: 2h, do: reboot, nodes: gpu0002}
  - {at: 3h, do: expect, out: "", states: {healthy: "gpu[0001-0008]"}, done: {drain: 1}}
  # Only the port was accepted.
  - {at: 4h, do: fault, nodes: gpu0002, kind: nvlink, hidden_by: repair}
  - {at: 6h, do: expect, out: gpu0002, done: {return to service: 1}}
