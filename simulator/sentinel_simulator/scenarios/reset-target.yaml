about: A switch's port fails on one node, and two GPUs on another. Each reset reaches what has failed, so neither node needs a reboot.
automation: {mode: automatic}
steps:
  - {at: 10m, do: fault, nodes: gpu0002, kind: switch-port}
  - {at: 1h, do: expect, faulty: "", out: "", done: {reset: 1, reboot: 0}}
  - {at: 2h, do: fault, nodes: gpu0005, kind: double-bit, gpu: 1}
  - {at: 2h, do: fault, nodes: gpu0005, kind: double-bit, gpu: 6}
  - {at: 4h, do: expect, faulty: "", out: "", done: {reset: 3, reboot: 0}}
