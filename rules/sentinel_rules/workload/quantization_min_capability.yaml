failure_class: quantization_min_capability

rules:
  - id: quantization-min-capability
    name: This GPU is too old for the quantization
    layer: 1
    output:
      phrases: ["Minimum capability:", "Min capability:"]
      numbers:
        - 'Min(?:imum)? capability: (?P<needed>\d+)\.'
        - 'Current capability: (?P<current>\d+)\.'
      derive: {needs: tenth(needed), has: tenth(current)}
      launch: {incompatible_with: gpu}
    corrections:
      - {text: "Run on a GPU of compute capability {needs} or more; this one has {has}.", needs_person: true}
      - {text: Use the model in another quantization., needs_person: true}
    action: CHECK_APPLICATION
    drain: false
    blame: application
    confidence: 0.95
    reason: The kernels for this quantization need a newer GPU.
    source: vLLM, config/vllm.py and compressed_tensors.py
    examples:
      - given: ["RuntimeError: ('Quantization scheme is not supported for ', 'the current GPU. Min capability: 80. ', 'Current capability: 75.')"]
