about: A backup holds a finding that a reset cured days ago. After a restore the healthy node is left alone, and a faulty one is repaired.
automation: {mode: automatic}
steps:
  - {at: 1m, do: automation, will: stop}
  - {at: 10m, do: fault, nodes: gpu0002, kind: gsp-timeout}
  - {at: 20m, do: reset, nodes: gpu0002}
  # With this finding the agent drops the windows that are over a day old, so it cannot send the cure again.
  - {at: 2d, do: log, nodes: gpu0002, gpu: 0, text: "NVRM: Xid (PCI:{gpu}): 43, pid=4242, name=python3, Ch 00000008"}
  - {at: 49h, do: restore, backup: 15m}
  - {at: 2945m, do: automation, will: start}
  - {at: 52h, do: expect, faulty: "", out: "", states: {failed: ""}, done: {drain: 0, reset: 0, reboot: 0}}
  - {at: 53h, do: fault, nodes: gpu0005, kind: gsp-timeout}
  - {at: 54h, do: expect, faulty: "", out: "", done: {drain: 1, reset: 1, reboot: 0}}
