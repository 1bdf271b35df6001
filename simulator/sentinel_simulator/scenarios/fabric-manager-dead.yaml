about: Fabric Manager dies and a PCIe link narrows, and neither logs anything. Polls find both.
steps:
  - {at: 1m, do: start-job, nodes: gpu0005}
  - {at: 10m, do: fault, nodes: gpu0002, kind: fabric-manager}
  - {at: 10m, do: fault, nodes: gpu0005, kind: narrow-pcie}
  - at: 12m
    do: expect
    incidents:
      - {nodes: gpu0002, action: FIX_HOST_SOFTWARE, drain: true, blame: host_software}
      - {nodes: gpu0005, action: REBOOT_NODE, says: lost lanes}
