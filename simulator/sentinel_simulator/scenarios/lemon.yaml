about: One node has a different fault every few days. It is watched, but its history alone does not drain it.
steps:
  - {at: 1h, do: fault, nodes: "gpu[0002,0007]", every: 1h, kind: double-bit}
  - {at: 3h, do: reset, nodes: "gpu[0002,0007]"}
  - {at: 4d, do: fault, nodes: gpu0002, gpu: 5, kind: off-bus}
  - {at: 97h, do: reboot, nodes: gpu0002}
  - {at: 6d, do: expect, incidents: [], watched: gpu0002, states: {healthy: "gpu[0001-0008]"}}
  - {at: 40d, do: expect, watched: ""}
