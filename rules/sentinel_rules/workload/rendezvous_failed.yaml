failure_class: rendezvous_failed
follows:
  - {classes: fatal, scope: job}
  - {classes: [network_port], scope: job}

rules:
  - id: rendezvous-failed
    name: The ranks could not find each other
    output:
      phrases:
        - client socket has timed out
        - client socket has failed to connect to any
        - connect() timed out
        - RendezvousTimeoutError
        - RendezvousConnectionError
        - clients joined
        - Timed out initializing process group
        - Socket Timeout
        - wait timeout after
        - failed to listen on any local network address
        - connectFullMesh failed
      role: bystander
      unless: [keep-alive, shutdown the rendezvous]
    action: CHECK_APPLICATION
    drain: false
    blame: environment
    confidence: 0.6
    reason: The usual cause is a wrong address or node count, a firewall, or a node that never started.
    source: PyTorch, c10d/socket.cpp and distributed/elastic/rendezvous
    steps:
      - text: Check that every node was started with the same address, port and node count, and can reach that port.
    examples:
      - given:
          - "[E socket.cpp:793] [c10d] The client socket has timed out after 60s while trying to connect to (192.0.2.1, 29500)."

  - id: jax-barrier-timeout
    name: Some JAX tasks never came
    output:
      phrases: [Barrier timed out, DEADLINE_EXCEEDED]
      role: symptom
      beside: [Barrier, jax, oordination]
      # A task that has failed waits at this barrier for the others, which are still at work.
      unless: ["Shutdown::"]
    action: NEEDS_HUMAN_REVIEW
    drain: false
    blame: unknown
    confidence: 0.5
    reason: The message lists the tasks that never came, usually because they were never started.
    source: XLA, coordination_service.cc
    steps:
      - text: Check that as many processes were started as num_processes says, each with its own process_id and the same coordinator.
    examples:
      - given:
          - "jaxlib.xla_extension.XlaRuntimeError: DEADLINE_EXCEEDED: Barrier timed out. Barrier_id: PjRT_Client_Connect."
