about: The agent is killed and started again, and so is the aggregator. Nothing is counted twice or forgotten.
steps:
  - {at: 10m, do: fault, nodes: gpu0002, kind: off-bus}
  - {at: 20m, do: agent, nodes: gpu0002, will: crash}
  - {at: 21m, do: agent, nodes: gpu0002, will: start}
  - {at: 30m, do: restart-aggregator}
  - at: 40m
    do: expect
    incidents: [{nodes: gpu0002, action: REBOOT_NODE, findings: 1, occurrences: 1, says: 1 x GPU has fallen off}]
    states: {failed: gpu0002, silent: ""}
    pages: 1
