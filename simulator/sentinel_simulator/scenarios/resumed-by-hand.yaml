about: A person resumes a node that we drained. It stays in service, faulty or not, until a person says otherwise.
automation: {mode: automatic}
steps:
  - {at: 1m, do: start-job, nodes: gpu0002}
  - {at: 10m, do: fault, nodes: gpu0002, kind: gsp-timeout}
  - {at: 15m, do: scheduler, will: resume, nodes: gpu0002}
  - {at: 16m, do: end-job, nodes: gpu0002}
  - at: 6h
    do: expect
    out: ""
    done: {drain: 1, reset: 0}
    incidents: [{state: open}]
    attempts: [{nodes: gpu0002, status: overruled}, {nodes: gpu0002, held: overruled, status: awaits approval}]
  - {at: 7h, do: approve, nodes: gpu0002}
  - {at: 8h, do: expect, out: "", done: {drain: 2, reset: 1}, states: {failed: ""}}
