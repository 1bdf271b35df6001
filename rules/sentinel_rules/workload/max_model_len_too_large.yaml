failure_class: max_model_len_too_large

rules:
  - id: max-model-len-too-large
    name: The context length is more than the model has
    layer: 1
    output:
      phrases: [greater than the derived max_model_len]
      # With VLLM_ALLOW_LONG_MAX_MODEL_LEN=1 the same words are only a warning.
      unless: [Make sure the value is correct]
      numbers:
        - 'max_model_len \((?P<asked>\d+)\)'
        - 'derived max_model_len \(\w+=(?P<fits>[\d.]+) '
    corrections:
      - {text: "Lower --max-model-len to {fits}, which is what the model's config allows.", flags: {--max-model-len: "{fits}"}}
      - {text: "Leave --max-model-len out, to get the model's own length."}
    action: CHECK_APPLICATION
    drain: false
    blame: application
    confidence: 0.95
    reason: The launch asks for a longer context than the model's config allows.
    source: vLLM, config/model.py
    examples:
      - given: ["ValueError: User-specified max_model_len (9000) is greater than the derived max_model_len (max_position_embeddings=8192 or model_max_length=None in model's config.json)."]
      - decides: false
        given: ["WARNING 03-02 10:00:00 [model.py:9] User-specified max_model_len (9000) is greater than the derived max_model_len"]
