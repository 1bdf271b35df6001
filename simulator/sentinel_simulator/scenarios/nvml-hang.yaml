about: Calls into the driver stop returning. The agent goes on, and reports the hang itself.
steps:
  - {at: 10m, do: fault, nodes: gpu0002, kind: driver-hang}
  - at: 12m
    do: expect
    incidents: [{nodes: gpu0002, action: REBOOT_NODE, says: has stopped answering}]
    sources: {gpu0002: "nvml blind: hung"}
