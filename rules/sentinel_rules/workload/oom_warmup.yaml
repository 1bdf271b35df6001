failure_class: oom_warmup

rules:
  - id: oom-warmup
    name: GPU memory ran out during warm-up
    layer: 3
    output:
      phrases: [out of memory occurred when warming up]
      numbers: ['with (?P<requests>\d+) dummy']
      derive: {fewer: half(requests)}
    corrections:
      - {text: "Lower --max-num-seqs from {requests} to {fewer}.", flags: {--max-num-seqs: "{fewer}"}}
      - {text: "Lower --gpu-memory-utilization, which leaves more room beside the KV cache."}
    action: CHECK_APPLICATION
    drain: false
    blame: application
    confidence: 0.95
    reason: The KV cache left too little memory for a full batch.
    source: vLLM up to 0.25, v1/worker/gpu_model_runner.py
    examples:
      - given: ["RuntimeError: CUDA out of memory occurred when warming up sampler with 1024 dummy requests."]

  - id: oom-capturing-graphs
    name: GPU memory ran out while CUDA graphs were captured
    layer: 3
    output:
      phrases: [CUDA out of memory, "CUDA error: out of memory"]
      beside: [capture_model]
    corrections:
      - {text: "Do without CUDA graphs, at some cost in speed, with --enforce-eager.", flags: {--enforce-eager: null}}
      - {text: Lower --gpu-memory-utilization or --max-num-seqs.}
    action: CHECK_APPLICATION
    drain: false
    blame: application
    confidence: 0.9
    reason: The KV cache left too little memory for the CUDA graphs.
    source: PyTorch, CUDACachingAllocator.cpp; vLLM, v1/worker/gpu_model_runner.py
    examples:
      - given: ['  File "model_runner.py", line 9, in capture_model', "torch.OutOfMemoryError: CUDA out of memory."]

  - id: oom-starting
    name: GPU memory ran out during warm-up
    layer: 3
    output:
      phrases: [CUDA out of memory, "CUDA error: out of memory"]
      during: 3
      # A process that cannot even open the GPU has not come to any warm-up.
      unless: [init_device]
    corrections:
      - {text: Lower --max-num-seqs or --gpu-memory-utilization.}
    action: CHECK_APPLICATION
    drain: false
    blame: application
    confidence: 0.8
    reason: The weights fit, and memory ran out in the dummy runs that follow.
    source: PyTorch, CUDACachingAllocator.cpp; vLLM, v1/worker/gpu_worker.py
    examples:
      - given: ['  File "model_runner.py", line 9, in _dummy_sampler_run', "torch.OutOfMemoryError: CUDA out of memory."]
