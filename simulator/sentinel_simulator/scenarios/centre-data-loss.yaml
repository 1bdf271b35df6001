about: The aggregator loses its whole store. A fault that has been open for days is sent again.
steps:
  - {at: 10m, do: fault, nodes: gpu0002, kind: remap-failure}
  - {at: 3d, do: restart-aggregator, lose_data: true}
  - at: 73h
    do: expect
    incidents: [{nodes: gpu0002, action: OPEN_RMA, state: open}]
    states: {failed: gpu0002, healthy: "gpu[0001,0003-0008]"}
