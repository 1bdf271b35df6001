about: Cards with no NVLink have no link up. That raises nothing, since none ever was.
fleet: {model: NVIDIA L40S, nvlinks: 0}
automation: {mode: automatic}
steps:
  - {at: 1m, do: start-job, nodes: "gpu[0001-0008]"}
  - {at: 5m, do: reboot, nodes: gpu0002}
  - {at: 1h, do: fault, nodes: gpu0002, kind: {unfolds: 10m}}
  - {at: 2h, do: expect, incidents: [], states: {healthy: "gpu[0001-0008]"}}
  - {at: 2h, do: expect, done: {drain: 0}}
