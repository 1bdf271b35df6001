failure_class: bfloat16_unsupported

rules:
  - id: bfloat16-unsupported
    name: This GPU has no bfloat16
    layer: 1
    output:
      phrases: [Bfloat16 is only supported on GPUs]
      numbers: ['has compute capability (?P<capability>\d+\.\d)']
    corrections:
      - {text: Run in float16 with --dtype half., flags: {--dtype: half}}
    action: CHECK_APPLICATION
    drain: false
    blame: application
    confidence: 0.95
    reason: bfloat16 needs compute capability 8.0, and this GPU is older.
    source: vLLM, platforms/cuda.py
    examples:
      - given: ["ValueError: Bfloat16 is only supported on GPUs with compute capability of at least 8.0."]
