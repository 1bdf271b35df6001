about: A GPU is moved to another node, and fails there in the same way.
steps:
  - {at: 10m, do: fault, nodes: gpu0002, kind: off-bus}
  - {at: 1h, do: swap-gpu, nodes: gpu0002, other: gpu0006}
  - {at: 3d, do: fault, nodes: gpu0006, kind: off-bus}
  - {at: 73h, do: expect, incidents: [{nodes: gpu0006, says: The fault follows the GPU}]}
