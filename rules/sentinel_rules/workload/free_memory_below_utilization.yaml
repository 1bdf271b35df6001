failure_class: free_memory_below_utilization

rules:
  - id: free-memory-below-utilization
    name: Less GPU memory is free than the launch asks for
    layer: 3
    output:
      phrases: [less than desired GPU memory utilization]
      numbers:
        - '\((?P<free_gib>[\d.]+)/(?P<total_gib>[\d.]+) GiB\)'
        - 'utilization \((?P<asked>[\d.]+),'
      derive: {fits: "share(free_gib, total_gib)"}
    corrections:
      - text: "Lower --gpu-memory-utilization to {fits}: only {free_gib} of {total_gib} GiB are free."
        flags: {--gpu-memory-utilization: "{fits}"}
      - {text: "Stop what else is using the GPU, which nvidia-smi lists.", needs_person: true}
    action: CHECK_APPLICATION
    drain: false
    blame: application
    confidence: 0.9
    reason: Something else holds part of the GPU's memory, so the share that the launch asks for is not there.
    source: vLLM, v1/worker/utils.py
    examples:
      - given: ["ValueError: Free memory on device cuda:0 (40.1/79.2 GiB) on startup is less than desired GPU memory utilization (0.9, 71.28 GiB)."]
