about: The agent is shut out of NVML. Its node is blind, which is neither healthy nor broken.
automation: {mode: automatic}
steps:
  - {at: 10m, do: change, nodes: gpu0002, nvml_permitted: false}
  - {at: 1h, do: expect, incidents: [], pages: 0, states: {blind: gpu0002, failed: ""}}
  - {at: 2h, do: change, nodes: gpu0002, nvml_permitted: true}
  - {at: 3h, do: expect, states: {healthy: "gpu[0001-0008]"}}
  - {at: 3h, do: expect, done: {drain: 0}}
