failure_class: peer_lost
follows:
  - {classes: fatal, scope: job}
  - {classes: [network_port], scope: job}

rules:
  - id: peer-lost
    name: Another rank went away, and the cause is not in this log
    output:
      phrases:
        - remote process exited or there was
        - ncclRemoteError
        - Connection closed by remote peer
        - Connection closed by peer
        - Connection reset by peer
        - Socket closed by peer
        - Socket recv failed while polling
      role: bystander
      beside: [NCCL, nccl, gloo, remote peer, c10d, distributed]
      unless: [ncclUniqueId]
      names: '(?:remote peer |Call to recv from |by peer \[|Read error \[)(?P<peer>[A-Za-z0-9][\w.-]*)(?:[<\]\s]|$)'
    action: NEEDS_HUMAN_REVIEW
    drain: false
    blame: unknown
    confidence: 0.4
    reason: "These ranks only lost their connection. The cause is on the peer: its memory, an exception or a kill, or else the network between them."
    source: NCCL, misc/socket.cc; Gloo, transport/tcp/pair.cc
    steps:
      - text: Read the peer's own output and its kernel log.
      - text: Get the output of every rank, from the start, and scan it together.
    examples:
      - given:
          - "RuntimeError: [../third_party/gloo/gloo/transport/tcp/pair.cc:534] Connection closed by peer [192.0.2.9]:4100"
      - decides: false
        given: ["ConnectionResetError: [Errno 104] Connection reset by peer"]

  - id: store-lost
    name: The job's store or communicator went away, and the cause is not in this log
    output:
      phrases:
        - NCCL communicator was aborted
        - "failed to recv, got 0 bytes"
        - "Failed to recv, got 0 bytes"
        - recvValue failed
        - sendBytes failed
        - "DistNetworkError: Broken pipe"
        - "DistNetworkError: Connection reset"
        - retrieving ncclUniqueId
        - RendezvousClosedError
        - failed to send a keep-alive
        - failed to shutdown the rendezvous
        - 'should dump" flag'
        - Application timeout caused pair closure
      role: bystander
    action: NEEDS_HUMAN_REVIEW
    drain: false
    blame: unknown
    confidence: 0.3
    reason: The store lives in rank 0 or its launcher, so every other rank reports this once that one has ended.
    source: PyTorch, TCPStore.cpp and ProcessGroupNCCL.cpp
    steps:
      - text: Get the output of every rank, from the start, and scan it together.
    examples:
      - given: ["torch.distributed.DistNetworkError: failed to recv, got 0 bytes"]

  - id: peer-missed-barrier
    name: Another rank did not reach a barrier, and the cause is not in this log
    output:
      phrases: [successfully reached monitoredBarrier, "there are other ranks that didn't finish loading"]
      role: bystander
    action: NEEDS_HUMAN_REVIEW
    drain: false
    blame: unknown
    confidence: 0.35
    reason: The rank that prints this did reach the barrier. Another one failed or was slow, as when it loads a model from slow storage.
    source: PyTorch, ProcessGroupGloo.cpp; SGLang, model_runner.py
    steps:
      - text: Read rank 0's output, which lists the ranks that did not come, and then theirs.
    examples:
      - given: ["RuntimeError: Rank 5 successfully reached monitoredBarrier, but received errors while waiting for rank 0"]
      - given: ["ValueError: TP rank 4 could finish the model loading, but there are other ranks that didn't finish loading."]

  - id: jax-task-lost
    name: A JAX task died, and the cause is not in this log
    output:
      phrases:
        - stopped sending heartbeats
        - heartbeat timeout
        - JAX distributed service detected fatal
        - another task died
        - Shutdown barrier has failed
        - Shutdown barrier in coordination
      role: bystander
      beside: [task, JAX, coordination]
      names: '(?P<ranks>/task:\d+ heartbeat timeout|sending heartbeats\):(?: +(?:/job:\S+/task:)?\d+)+(?: |$))'
    action: NEEDS_HUMAN_REVIEW
    drain: false
    blame: unknown
    confidence: 0.35
    reason: The coordination service ends every task once one has died.
    source: XLA, coordination_service.cc
    steps:
      - text: Read the output of the task that the message names.
    examples:
      - given:
          - "E0302 10:00:00.1 81 coordination_service.cc:9] /job:jax_worker/replica:0/task:3 heartbeat timeout."
