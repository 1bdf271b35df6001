about: A bad spare is fitted while we have the node out, and a restore then loses our drain. The spare is still tested, and its node stays out.
automation: {mode: automatic}
steps:
  - {at: 10m, do: fault, nodes: gpu0002, kind: remap-failure}
  - {at: 30m, do: swap-gpu, nodes: gpu0002}
  - {at: 36m, do: fault, nodes: gpu0002, kind: silent-corruption}
  - {at: 36m, do: automation, will: stop}
  - {at: 38m, do: restore, backup: 5m}
  - {at: 45m, do: fault, nodes: gpu0002, kind: gsp-timeout, gpu: 0}
  - {at: 50m, do: automation, will: start}
  - {at: 5h, do: expect, faulty: gpu0002, out: gpu0002}
