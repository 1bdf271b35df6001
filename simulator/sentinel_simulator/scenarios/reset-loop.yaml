about: A fault comes back after each remedy. It climbs from a reset to a reboot to diagnostics, and stays there.
steps:
  - {at: 10m, do: fault, nodes: gpu0002, kind: gsp-timeout}
  - {at: 15m, do: expect, incidents: [{action: RESET_GPU}]}
  - {at: 20m, do: reset, nodes: gpu0002}
  - {at: 2h, do: fault, nodes: gpu0002, kind: gsp-timeout}
  - {at: 125m, do: expect, incidents: [{action: REBOOT_NODE, relapse: true}]}
  - {at: 130m, do: reboot, nodes: gpu0002}
  - {at: 4h, do: fault, nodes: gpu0002, kind: gsp-timeout}
  - {at: 245m, do: expect, incidents: [{action: RUN_DIAGNOSTICS, relapse: true}]}
  - {at: 250m, do: reboot, nodes: gpu0002}
  - {at: 6h, do: expect, incidents: [{action: RUN_DIAGNOSTICS, state: open}], states: {failed: gpu0002}, pages: 3}
