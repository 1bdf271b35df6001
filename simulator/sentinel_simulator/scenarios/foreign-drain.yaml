about: People have nodes out for reasons of their own, before our drain and over it. Neither node is touched or released.
automation: {mode: automatic, limits: {out: {percent: 50}, out_in_rack: {percent: 50}}}
steps:
  - {at: 1m, do: scheduler, will: drain, nodes: gpu0002, reason: cabling work}
  - {at: 1m, do: start-job, nodes: gpu0005}
  - {at: 10m, do: fault, nodes: "gpu[0002,0005]", every: 20m, kind: off-bus}
  - {at: 35m, do: scheduler, will: drain, nodes: gpu0005, reason: held for the vendor}
  - {at: 36m, do: end-job, nodes: gpu0005}
  - at: 45m
    do: expect
    attempts:
      - {nodes: gpu0002, held: foreign_drain, says: cabling work}
      - {nodes: gpu0005, status: overruled, says: held for the vendor}
      - {nodes: gpu0005, held: overruled}
  - {at: 1h, do: reboot, nodes: "gpu[0002,0005]"}
  - {at: 3h, do: expect, states: {failed: ""}, out: "gpu[0002,0005]", done: {drain: 1, reboot: 0, return to service: 0}}
