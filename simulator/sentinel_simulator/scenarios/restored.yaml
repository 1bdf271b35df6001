about: The store is restored from before a repair. Automation is off until a person turns it on, and then repeats nothing.
automation: {mode: automatic}
steps:
  - {at: 1m, do: start-job, nodes: gpu0002}
  - {at: 10m, do: fault, nodes: gpu0002, kind: off-bus}
  - {at: 20m, do: end-job, nodes: gpu0002}
  - {at: 25m, do: restore, backup: 15m}
  - {at: 30m, do: fault, nodes: gpu0005, kind: gsp-timeout}
  - at: 2h
    do: expect
    out: gpu0002
    attempts: [{nodes: gpu0002, status: superseded}, {nodes: "gpu[0002,0005]", held: stopped, says: restored}]
  - {at: 121m, do: automation, will: start}
  - {at: 3h, do: expect, out: "", done: {drain: 2, reboot: 1, reset: 1}, states: {failed: ""}}
