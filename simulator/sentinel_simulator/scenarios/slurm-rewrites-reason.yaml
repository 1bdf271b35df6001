about: Slurm cannot kill a job on a dead GPU, and writes its own reason over ours. The repair goes on. A node that only Slurm drained is left alone.
automation: {mode: automatic, limits: {out: {percent: 50}, out_in_rack: {percent: 50}}}
steps:
  - {at: 1m, do: start-job, nodes: gpu0002}
  - {at: 10m, do: fault, nodes: gpu0002, kind: off-bus}
  - {at: 15m, do: scheduler, will: rewrite-reason, nodes: "gpu[0002,0005]", reason: Kill task failed}
  - {at: 20m, do: end-job, nodes: gpu0002}
  - at: 2h
    do: expect
    faulty: ""
    out: gpu0005
    attempts: [{nodes: gpu0002, status: on probation}]
    done: {reboot: 1, return to service: 1}
    pages: 0
