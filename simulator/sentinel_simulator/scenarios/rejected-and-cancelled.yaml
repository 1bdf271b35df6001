about: A person rejects one attempt, and cancels another that has drained its node. Nothing more is done to either until someone approves.
automation: {mode: ask, limits: {out: {percent: 50}, out_in_rack: {percent: 50}}}
steps:
  - {at: 1m, do: start-job, nodes: gpu0005}
  - {at: 10m, do: fault, nodes: "gpu[0002,0005]", every: 20m, kind: off-bus}
  - {at: 31m, do: approve, nodes: gpu0005}
  - {at: 35m, do: decline, nodes: "gpu[0002,0005]", reason: The vendor wants to see it as it is.}
  - {at: 40m, do: end-job, nodes: gpu0005}
  - at: 6h
    do: expect
    out: gpu0005
    attempts: [{nodes: gpu0002, status: rejected}, {nodes: gpu0005, status: cancelled}]
    done: {drain: 1, reboot: 0}
  - {at: 7h, do: approve, nodes: "gpu[0002,0005]"}
  - {at: 8h, do: expect, faulty: "", out: "", done: {drain: 2, reboot: 2}}
