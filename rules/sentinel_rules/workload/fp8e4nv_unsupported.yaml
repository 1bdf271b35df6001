failure_class: fp8e4nv_unsupported

rules:
  - id: fp8e4nv-unsupported
    name: This GPU has no FP8
    layer: 3
    output:
      phrases: [fp8e4nv not supported, fp8e4nv data type is not supported]
    corrections:
      - {text: "For a mixture of experts, --moe-backend marlin is reported to work.", flags: {--moe-backend: marlin}}
      - {text: "Use weights that are not FP8, or a GPU of compute capability 8.9 or more.", needs_person: true}
    action: CHECK_APPLICATION
    drain: false
    blame: application
    confidence: 0.9
    reason: Triton's FP8 kernels need compute capability 8.9.
    source: Triton's compiler; reports in vLLM's issue tracker
    examples:
      - given: ['ValueError("type fp8e4nv not supported in this architecture.")']

  - id: fp8-kv-cache-unsupported
    name: This GPU has no FP8 for the KV cache
    layer: 3
    output:
      phrases: [requires SM89+]
      beside: [fp8e4nv, KV cache]
    corrections:
      - {text: "Keep the KV cache in the model's own type, with --kv-cache-dtype auto.", flags: {--kv-cache-dtype: auto}}
    action: CHECK_APPLICATION
    drain: false
    blame: application
    confidence: 0.95
    reason: Triton's attention needs compute capability 8.9 for an FP8 KV cache.
    source: vLLM 0.25 and later, v1/attention/backends/triton_attn.py
    examples:
      - given: ["ValueError: native FP8 (fp8e4nv) requires SM89+. Re-run with --kv-cache-dtype bfloat16."]
