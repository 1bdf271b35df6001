about: One GPU corrects 17,657 errors a second, and its siblings none. No single error is a fault, but the rate is.
steps:
  - {at: 10m, do: fault, nodes: gpu0002, kind: corrected-storm}
  - {at: 12m, do: expect, incidents: [{nodes: gpu0002, action: RUN_DIAGNOSTICS, blame: hardware}], pages: 1}
