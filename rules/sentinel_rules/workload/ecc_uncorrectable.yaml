failure_class: ecc_uncorrectable
follows:
  - {classes: [memory_uncorrectable, memory_contained, memory_repair_failed], scope: gpu}
  - {classes: fatal, scope: node}

rules:
  - id: job-saw-ecc-error
    name: The job reports an uncorrectable ECC error
    layer: 4
    output:
      phrases: [uncorrectable ECC error encountered, cudaErrorECCUncorrectable, CUDA_ERROR_ECC_UNCORRECTABLE]
    action: NEEDS_HUMAN_REVIEW
    drain: false
    blame: hardware
    confidence: 0.8
    reason: CUDA says that GPU memory failed. A job can print anything, so the node must confirm it before it is drained.
    source: CUDA runtime, error 214
    steps:
      - text: On the node, look for Xid 48, 94 or 95, and at the GPUs' own counts. If they agree, drain and reset.
        command: journalctl -k | sentinel-agent scan -; sentinel-agent status
    examples:
      - given: ["torch.AcceleratorError: CUDA error: uncorrectable ECC error encountered"]
