failure_class: nccl_watchdog_timeout
follows:
  - {classes: fatal, scope: job}
  - {classes: [network_port], scope: job}

rules:
  - id: nccl-watchdog-timeout
    name: A collective timed out
    layer: 4
    output:
      phrases: [Watchdog caught collective operation timeout, due to a collective timeout, Timeout at NCCL work]
      role: symptom
      numbers:
        - '\[Rank (?P<rank>\d+)\]'
        - 'SeqNum=(?P<collective>\d+),'
        - 'Timeout\(ms\)=(?P<timeout_ms>\d+)\)'
    corrections:
      - {text: "Find the rank that never came to collective {collective}. Rank {rank} only waited for it, for {timeout_ms} ms."}
      - {text: "Look for an earlier error on any rank, and for a fault on any node: `sentinel why JOB`."}
    action: NEEDS_HUMAN_REVIEW
    drain: false
    blame: unknown
    confidence: 0.3
    reason: Some rank stalled. A dead GPU, a lost link and a bug in the job all look like this, so alone it proves nothing.
    source: PyTorch, ProcessGroupNCCL.cpp
    examples:
      - given: ["[Rank 3] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=7, OpType=ALLGATHER, Timeout(ms)=600000)"]
