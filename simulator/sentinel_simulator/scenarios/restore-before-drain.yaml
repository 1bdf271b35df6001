about: The store is restored from before two drains, and gives out its incidents' numbers again. Both nodes are still repaired and returned.
automation: {mode: automatic, limits: {out: {percent: 50}, out_in_rack: {percent: 50}}}
steps:
  - {at: 1m, do: start-job, nodes: "gpu[0002,0005]"}
  - {at: 10m, do: fault, nodes: gpu0005, kind: off-bus}
  - {at: 30m, do: fault, nodes: gpu0002, kind: gsp-timeout}
  - {at: 35m, do: restore, backup: 5m}
  - {at: 40m, do: automation, will: start}
  - {at: 45m, do: end-job, nodes: "gpu[0002,0005]"}
  - {at: 2h, do: expect, faulty: "", out: "", done: {drain: 2, reset: 1, reboot: 1}}
