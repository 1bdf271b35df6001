about: A GPU is replaced, and the new one fails in the same slot in the same way.
steps:
  - {at: 10m, do: fault, nodes: gpu0002, kind: off-bus}
  - {at: 1h, do: swap-gpu, nodes: gpu0002}
  - {at: 3d, do: fault, nodes: gpu0002, kind: off-bus}
  - {at: 73h, do: expect, incidents: [{nodes: gpu0002, says: The fault stays with the slot}]}
