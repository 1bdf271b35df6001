failure_class: oom_loading_weights

rules:
  - id: oom-loading-weights
    name: The weights do not fit in GPU memory
    layer: 2
    output:
      phrases: [CUDA out of memory, "CUDA error: out of memory"]
      during: 2
      numbers: ['total capac\w+ of (?P<total_gib>[\d.]+) GiB']
    corrections:
      - {text: "The weights need more than this GPU's {total_gib} GiB. Spread them with a larger --tensor-parallel-size.", needs_person: true}
      - {text: "Use more GPUs, a quantized model or a smaller one. A lower --gpu-memory-utilization does not help.", needs_person: true}
    action: CHECK_APPLICATION
    drain: false
    blame: application
    confidence: 0.9
    reason: GPU memory ran out while the weights were being loaded.
    source: PyTorch, CUDACachingAllocator.cpp
    examples:
      - given: ['  File "linear.py", line 9, in create_weights', "torch.OutOfMemoryError: CUDA out of memory."]

  - id: weights-do-not-fit
    name: The weights do not fit in GPU memory
    layer: 2
    output:
      phrases: [model - not enough GPU memory, Failed to create unquantized linear weights]
    corrections:
      - {text: "Use more GPUs, a quantized model or a smaller one. A lower --gpu-memory-utilization does not help.", needs_person: true}
    action: CHECK_APPLICATION
    drain: false
    blame: application
    confidence: 0.85
    reason: vLLM says that GPU memory ran out while the weights were being loaded.
    source: vLLM 0.11 to 0.25, linear.py and gpu_model_runner.py
    examples:
      - given: ["ERROR 03-02 10:00:00 [gpu_model_runner.py:9] Failed to load model - not enough GPU memory."]
