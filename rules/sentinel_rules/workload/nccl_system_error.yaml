failure_class: nccl_system_error
follows:
  - {classes: fatal, scope: job}
  - {classes: [network_port], scope: job}

rules:
  - id: nccl-system-error
    name: A system call failed under NCCL
    layer: 3
    output:
      phrases: [unhandled system error, ncclSystemError]
      role: symptom
    corrections:
      - {text: "Read the line after `Last error:` or `NCCL WARN`. If there is none, run again with NCCL_DEBUG=WARN."}
      - {text: "If it could not connect, name the right interface in NCCL_SOCKET_IFNAME."}
    action: NEEDS_HUMAN_REVIEW
    drain: false
    blame: unknown
    confidence: 0.5
    reason: NCCL says only that a socket, an allocation or a device failed. It is often the choice of network interface.
    source: NCCL's troubleshooting guide; PyTorch, NCCLUtils.cpp
    examples:
      - given: ["ncclSystemError: System call (e.g. socket, malloc) or external library call failed or device error."]
