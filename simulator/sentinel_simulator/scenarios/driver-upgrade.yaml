about: The agent lets go of the GPUs for a driver upgrade. Meanwhile its node is in maintenance, not blind.
automation: {mode: automatic}
steps:
  - {at: 10m, do: agent, nodes: gpu0002, will: pause}
  - {at: 11m, do: change, nodes: gpu0002, nvml_permitted: false}
  - {at: 20m, do: expect, states: {maintenance: gpu0002, blind: ""}, sources: {gpu0002: nvml paused}}
  - {at: 25m, do: change, nodes: gpu0002, nvml_permitted: true, driver: 580.65.06}
  - {at: 26m, do: agent, nodes: gpu0002, will: resume}
  - {at: 30m, do: expect, incidents: [], pages: 0, states: {healthy: "gpu[0001-0008]"}}
  - {at: 30m, do: expect, done: {drain: 0}}
