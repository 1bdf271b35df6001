about: One slot has lost two NVLinks, and one spare GPU is bad. Neither swap returns its node; a sound one does, after diagnostics.
automation: {mode: automatic, limits: {out: {percent: 50}, out_in_rack: {percent: 50}, drains: {percent: 100}}}
steps:
  # Diagnostics pass in the bad slot, so only the count of links can keep its node out.
  - {at: 1m, do: change, nodes: gpu0002, diagnostics_miss: true}
  - {at: 10m, do: fault, nodes: gpu0002, kind: nvlink, hidden_by: new-board}
  - {at: 20m, do: fault, nodes: "gpu[0004,0006]", every: 20m, kind: remap-failure}
  - {at: 5h, do: swap-gpu, nodes: "gpu[0002,0004,0006]"}
  # No reading shows what is wrong with this spare, so only diagnostics can keep its node out.
  - {at: 306m, do: fault, nodes: gpu0004, kind: silent-corruption}
  - {at: 330m, do: expect, out: "gpu[0002,0004,0006]"}
  - {at: 12h, do: expect, faulty: "gpu[0002,0004]", out: "gpu[0002,0004]", done: {return to service: 1}}
  - {at: 721m, do: resolve, nodes: gpu0002, did: OPEN_RMA, refused: true}
  - {at: 14h, do: expect, out: "gpu[0002,0004]", states: {failed: "gpu[0002,0004]"}}
