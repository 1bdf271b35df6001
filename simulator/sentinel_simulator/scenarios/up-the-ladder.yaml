about: A fault returns after each automatic repair. It gets one reset, one reboot, diagnostics and then a ticket, and stays out.
automation: {mode: automatic}
steps:
  - {at: 10m, do: fault, nodes: gpu0002, kind: gsp-timeout}
  - {at: 2h, do: fault, nodes: gpu0002, kind: gsp-timeout}
  - {at: 4h, do: fault, nodes: gpu0002, kind: {lines: [{text: "NVRM: Xid (PCI:{gpu}): 119, Timeout after 6s of waiting for RPC response from GPU3 GSP!"}], sets: {reset_required: 1}}}
  - at: 10h
    do: expect
    out: gpu0002
    done: {drain: 3, reset: 1, reboot: 2, diagnose: 1, open a ticket: 1, collect evidence: 3}
    incidents: [{action: OPEN_RMA, state: open, says: Diagnostics failed}]
    pages: 1
    attempts:
      - {nodes: gpu0002, action: RESET_GPU, status: relapsed}
      - {nodes: gpu0002, action: REBOOT_NODE, status: relapsed}
      - {nodes: gpu0002, action: RUN_DIAGNOSTICS, status: did not clear}
      - {nodes: gpu0002, action: OPEN_RMA, held: hands_on, ticket: SIMULATED-4}
  - {at: 11h, do: swap-gpu, nodes: gpu0002}
  - {at: 12h, do: expect, out: gpu0002, done: {diagnose: 2}}
  - {at: 14h, do: expect, out: "", states: {failed: ""}}
