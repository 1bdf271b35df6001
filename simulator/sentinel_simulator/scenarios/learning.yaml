about: On one driver, a reset never cures a firmware timeout. The fleet learns that, and stops trying it there.
fleet: {nodes: 16}
learning: true
steps:
  - {at: 1m, do: change, nodes: "gpu[0001-0008]", driver: 580.65.06}
  # Three nodes are reset, fail again, and are cured by a reboot.
  - {at: 1h, do: fault, nodes: "gpu[0001-0003]", every: 2d, kind: gsp-timeout}
  - {at: 65m, do: expect, incidents: [{nodes: gpu0001, action: RESET_GPU, source: catalog}]}
  - {at: 70m, do: reset, nodes: "gpu[0001-0003]", every: 2d}
  - {at: 3h, do: fault, nodes: "gpu[0001-0003]", every: 2d, kind: gsp-timeout}
  - {at: 190m, do: reboot, nodes: "gpu[0001-0003]", every: 2d}
  # On the old driver a reset works.
  - {at: 2d, do: fault, nodes: "gpu[0009-0010]", every: 1d, kind: gsp-timeout}
  - {at: 49h, do: reset, nodes: "gpu[0009-0010]", every: 1d}
  - {at: 7d, do: fault, nodes: "gpu[0004,0012]", every: 1h, kind: gsp-timeout}
  - at: 170h
    do: expect
    incidents:
      - {nodes: gpu0004, action: REBOOT_NODE, source: graph, relapse: false}
      - {nodes: gpu0012, action: RESET_GPU}
