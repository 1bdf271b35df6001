failure_class: nvlink_error
follows:
  - {classes: [nvlink_failure, switch_failure, switch_port_failure], scope: node, until_remedy: true}
  - {classes: fatal, scope: job}

rules:
  - id: job-saw-nvlink-error
    name: The job reports an uncorrectable NVLink error
    layer: 4
    output:
      phrases: [uncorrectable NVLink error, cudaErrorNvlinkUncorrectable, CUDA_ERROR_NVLINK_UNCORRECTABLE]
    action: NEEDS_HUMAN_REVIEW
    drain: false
    blame: hardware
    confidence: 0.8
    reason: CUDA says that an NVLink failed. A job can print anything, so the node must confirm it before it is drained.
    source: CUDA runtime, error 220
    steps:
      - text: On the node, look for Xid 74 or an SXid, and at the links. If they agree, drain and inspect.
        command: journalctl -k | sentinel-agent scan -; nvidia-smi nvlink --status
    examples:
      - given: ["RuntimeError: CUDA error: uncorrectable NVLink error detected during the execution"]

  - id: job-saw-peer-access-error
    name: The job reports a bad access over NVLink, or a hardware error
    layer: 4
    output:
      phrases: [Invalid access of peer GPU memory]
    action: NEEDS_HUMAN_REVIEW
    drain: false
    blame: unknown
    confidence: 0.4
    reason: CUDA gives these words both for a job's bad access to a peer's memory and for an error that the GPU contained.
    source: CUDA runtime, error 226
    steps:
      - {text: The node's kernel log tells the two apart., command: journalctl -k | sentinel-agent scan -}
    examples:
      - given: ["torch.AcceleratorError: CUDA error: Invalid access of peer GPU memory over nvlink or a hardware error"]
