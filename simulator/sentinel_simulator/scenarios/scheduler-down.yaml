about: The scheduler is down when a node fails. That is shown, is no fault of any node, and the repair follows once it is back.
automation: {mode: automatic}
steps:
  - {at: 5m, do: scheduler, will: go-down}
  - {at: 10m, do: fault, nodes: gpu0002, kind: off-bus}
  - at: 1h
    do: expect
    attempts: [{nodes: gpu0002, held: scheduler_down, status: needs a person}]
    incidents: [{nodes: gpu0002, action: REBOOT_NODE, state: open, findings: 1}]
  - {at: 61m, do: scheduler, will: come-back}
  - {at: 2h, do: expect, attempts: [{nodes: gpu0002, status: on probation}], done: {drain: 1, reboot: 1}, out: ""}
