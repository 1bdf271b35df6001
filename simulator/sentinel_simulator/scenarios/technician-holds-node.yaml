about: Technicians are at work on three nodes. None is reset, rebooted or returned until its technician has finished.
automation: {mode: automatic, limits: {out: {percent: 50}, out_in_rack: {percent: 50}, drains: {percent: 100}}}
steps:
  # Another GPU fails while a power supply is being replaced.
  - {at: 10m, do: fault, nodes: gpu0002, kind: power-supply}
  - {at: 20m, do: technician, nodes: gpu0002, will: start-repair}
  - {at: 80m, do: fault, nodes: gpu0002, kind: off-bus, gpu: 5}
  # The technician's own reboot clears the fault, and the work goes on.
  - {at: 1m, do: start-job, nodes: "gpu[0004,0006]"}
  - {at: 30m, do: fault, nodes: gpu0004, kind: off-bus}
  - {at: 35m, do: technician, nodes: gpu0004, will: start-repair}
  - {at: 55m, do: reboot, nodes: gpu0004}
  # A technician is assigned while a reset waits for a job.
  - {at: 40m, do: fault, nodes: gpu0006, kind: gsp-timeout}
  - {at: 45m, do: technician, nodes: gpu0006, will: be-assigned}
  - {at: 50m, do: end-job, nodes: "gpu[0004,0006]"}
  - {at: 4h, do: expect, out: "gpu[0002,0004,0006]", faulty: "gpu[0002,0006]", done: {reset: 0, reboot: 0, return to service: 0}}
  - {at: 241m, do: swap-gpu, nodes: gpu0002, gpu: 5}
  - {at: 241m, do: reset, nodes: gpu0006}
  - {at: 5h, do: expect, out: "gpu[0002,0004,0006]", faulty: ""}
  - {at: 301m, do: resolve, nodes: "gpu[0002,0004,0006]", did: DRAIN_NODE}
  - {at: 9h, do: expect, out: "", states: {failed: ""}}
