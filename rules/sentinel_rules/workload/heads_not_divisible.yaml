failure_class: heads_not_divisible

rules:
  - id: heads-not-divisible
    name: The attention heads do not divide among the GPUs
    layer: 1
    output:
      phrases: [divisible by tensor parallel size]
      numbers:
        - 'attention heads \((?P<heads>\d+)\)'
        - 'tensor parallel size \((?P<asked>\d+)\)'
      derive: {sizes: divisors(heads), fits: "largest_divisor(heads, asked)"}
    corrections:
      - text: "Set --tensor-parallel-size to {fits}. The sizes that divide {heads} heads are {sizes}."
        flags: {--tensor-parallel-size: "{fits}"}
      - {text: "To use more GPUs than divide the heads, add --pipeline-parallel-size."}
    action: CHECK_APPLICATION
    drain: false
    blame: application
    confidence: 0.95
    reason: Tensor parallelism gives each GPU an equal share of the attention heads.
    source: vLLM, config/model.py
    examples:
      - given: ["ValueError: Total number of attention heads (28) must be divisible by tensor parallel size (8)."]
