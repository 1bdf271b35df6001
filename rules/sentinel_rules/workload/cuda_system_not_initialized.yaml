failure_class: cuda_system_not_initialized
follows:
  - {classes: [fabric_down], scope: node, until_remedy: true}
  - {classes: fatal, scope: node, until_remedy: true}

rules:
  - id: cuda-system-not-initialized
    name: CUDA says that the system is not yet initialized
    layer: 3
    output:
      phrases: [system not yet initialized, cudaErrorSystemNotReady, CUDA_ERROR_SYSTEM_NOT_READY]
    action: FIX_HOST_SOFTWARE
    drain: false
    blame: host_software
    confidence: 0.8
    reason: On a host with NVSwitches, CUDA gives error 802 until Fabric Manager has set up the fabric.
    source: CUDA runtime, error 802; NVIDIA Fabric Manager guide
    steps:
      - text: See that Fabric Manager runs on the node, and that its version equals the driver's.
        command: systemctl status nvidia-fabricmanager
    examples:
      - given: ["UserWarning: CUDA initialization: Unexpected error from cudaGetDeviceCount(). Error 802: system not yet initialized"]
      - decides: false
        given: ["RuntimeError: Unexpected error from cudaGetDeviceCount(). Error 803: system has unsupported display driver / cuda driver combination"]
