failure_class: no_memory_for_cache_blocks

rules:
  - id: no-memory-for-cache-blocks
    name: No GPU memory is left for the KV cache
    layer: 3
    output:
      phrases: [No available memory for the cache blocks, Cannot auto-fit max_model_len]
    corrections:
      - {text: "Raise --gpu-memory-utilization, if it is below 0.95.", flags: {--gpu-memory-utilization: "0.95"}}
      - {text: "Lower --max-num-batched-tokens and --max-num-seqs, or add GPUs."}
    action: CHECK_APPLICATION
    drain: false
    blame: application
    confidence: 0.9
    reason: The weights and the peak of activations take all the memory that the engine may use.
    source: vLLM, v1/core/kv_cache_planning.py
    examples:
      - given: ["ValueError: No available memory for the cache blocks."]
