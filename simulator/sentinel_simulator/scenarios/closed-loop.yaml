about: A GPU falls off the bus. The node is drained, its job ends, it is rebooted, checked and returned, and nobody is woken.
automation: {mode: automatic}
steps:
  - {at: 1m, do: start-job, nodes: gpu0002}
  - {at: 10m, do: fault, nodes: gpu0002, kind: off-bus}
  - at: 30m
    do: expect
    out: gpu0002
    done: {reboot: 0}
    attempts: [{nodes: gpu0002, stage: wait for jobs, held: jobs, says: "slurm:1"}]
    incidents: [{state: in_repair}]
  - {at: 31m, do: end-job, nodes: gpu0002}
  - {at: 1h, do: expect, out: "", attempts: [{nodes: gpu0002, status: on probation}]}
  - {at: 26h, do: expect, attempts: [{nodes: gpu0002, status: fixed}], done: {drain: 1, collect evidence: 1, reboot: 1}, pages: 0}
