about: Diagnostics fail on a healthy GPU because persistence mode is off. A person is called, and no hardware is condemned.
automation: {mode: automatic}
steps:
  - {at: 1m, do: change, nodes: gpu0002, persistence_mode: false}
  - {at: 10m, do: fault, nodes: gpu0002, kind: off-bus}
  - {at: 2h, do: fault, nodes: gpu0002, kind: off-bus}
  - at: 6h
    do: expect
    faulty: ""
    out: gpu0002
    done: {diagnose: 1, open a ticket: 0}
    incidents: [{action: RUN_DIAGNOSTICS, state: open}]
    attempts:
      - {nodes: gpu0002, action: REBOOT_NODE, status: relapsed}
      - {nodes: gpu0002, action: RUN_DIAGNOSTICS, status: needs a person}
    pages: 1
