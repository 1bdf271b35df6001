failure_class: kv_cache_too_small

rules:
  - id: kv-cache-too-small
    name: The KV cache cannot hold one request of full length
    layer: 3
    output:
      phrases: [To serve at least one request, larger than the available KV cache, can be stored in KV cache]
      numbers:
        - 'max seq len \((?P<asked>\d+)\)'
        - 'maximum model length is (?P<fits>[1-9]\d*)\.'
        - 'stored in KV cache \((?P<fits>[1-9]\d*)\)'
        - '\((?P<needed_gib>[\d.]+) GiB KV'
        - 'KV cache memory \((?P<available_gib>[\d.]+) GiB'
    corrections:
      - {text: "Lower --max-model-len to {fits}, which is what fits.", flags: {--max-model-len: "{fits}"}}
      - {text: "One request needs {needed_gib} GiB of KV cache, and there are {available_gib} GiB."}
      - {text: "For more room, raise --gpu-memory-utilization (or a pinned KV cache size), or add GPUs; or shorten --max-model-len."}
    action: CHECK_APPLICATION
    drain: false
    blame: application
    confidence: 0.95
    reason: What is left of GPU memory after the weights is less than one request of the full length needs.
    source: vLLM, v1/core/kv_cache_planning.py; worker/worker.py in the V0 engine
    examples:
      - given: ["ValueError: The model's max seq len (8192) is larger than the maximum number of tokens that can be stored in KV cache (2400)."]
