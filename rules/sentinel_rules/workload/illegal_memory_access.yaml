failure_class: illegal_memory_access
follows:
  - {classes: fatal, scope: node}
  - {classes: [page_fault, compute_exception, job_stopped], scope: gpu}

rules:
  - id: illegal-memory-access
    name: A kernel made an illegal memory access
    layer: 4
    output:
      phrases: [illegal memory access was encountered, cudaErrorIllegalAddress, CUDA_ERROR_ILLEGAL_ADDRESS]
    corrections:
      - {text: "To find the kernel, run again with CUDA_LAUNCH_BLOCKING=1. The traceback is otherwise of a later call."}
    action: CHECK_APPLICATION
    drain: false
    blame: application
    confidence: 0.6
    reason: This is usually a bug in a kernel. A faulty GPU can cause it too, and would show in the node's kernel log.
    source: CUDA runtime, error 700; NVIDIA Xid catalog, Xid 13 and 31
    steps:
      - {text: See what the driver logged on the node., command: journalctl -k | sentinel-agent scan -}
    examples:
      - given: ["RuntimeError: CUDA error: an illegal memory access was encountered"]
