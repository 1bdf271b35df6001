about: Diagnostics pass on two nodes while one has its fault again and the other runs at half its PCIe width. Both stay out.
automation: {mode: automatic, limits: {out: {percent: 50}, out_in_rack: {percent: 50}, drains: {percent: 100}}}
steps:
  - {at: 1m, do: change, nodes: "gpu[0002,0004]", diagnostics_miss: true}
  - {at: 10m, do: fault, nodes: gpu0002, kind: sram}
  - {at: 130m, do: fault, nodes: gpu0002, kind: sram}
  - {at: 250m, do: fault, nodes: gpu0002, kind: sram}
  - {at: 5h, do: expect, faulty: "", out: gpu0002, done: {diagnose: 1}}
  - {at: 310m, do: fault, nodes: gpu0002, kind: sram}
  - {at: 7h, do: expect, out: gpu0002, states: {failed: gpu0002}, done: {return to service: 2}}
  - {at: 421m, do: start-job, nodes: gpu0004}
  - {at: 430m, do: fault, nodes: gpu0004, kind: narrow-pcie, hidden_by: repair}
  - {at: 440m, do: end-job, nodes: gpu0004}
  - {at: 16h, do: expect, out: "gpu[0002,0004]", states: {failed: "gpu[0002,0004]"}, done: {return to service: 2}}
