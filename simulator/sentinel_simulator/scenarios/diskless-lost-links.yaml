about: Diskless nodes boot with two NVLinks down, at half their PCIe width, and without a GPU. Each is held to what it had before.
fleet: {diskless: true, gpus_set: false}
automation: {mode: automatic, limits: {out: {percent: 50}, out_in_rack: {percent: 50}, drains: {percent: 100}}}
steps:
  - {at: 1m, do: start-job, nodes: gpu0004}
  - {at: 10m, do: fault, nodes: gpu0002, kind: nvlink, hidden_by: repair}
  - {at: 20m, do: fault, nodes: gpu0004, kind: narrow-pcie, hidden_by: repair}
  - {at: 25m, do: end-job, nodes: gpu0004}
  - {at: 30m, do: fault, nodes: gpu0006, kind: off-bus, hidden_by: repair}
  - at: 8h
    do: expect
    faulty: "gpu[0002,0004,0006]"
    out: "gpu[0002,0004,0006]"
    states: {failed: "gpu[0002,0004,0006]"}
    done: {return to service: 0}
  - {at: 481m, do: resolve, nodes: "gpu[0002,0006]", did: NONE, refused: true}
  - {at: 9h, do: swap-gpu, nodes: "gpu[0002,0004,0006]"}
  - {at: 14h, do: expect, faulty: "", out: "", states: {failed: ""}}
