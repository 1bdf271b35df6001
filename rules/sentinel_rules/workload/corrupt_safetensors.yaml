failure_class: corrupt_safetensors

rules:
  - id: corrupt-safetensors
    name: A file of weights is damaged
    layer: 2
    output:
      phrases: [Error while deserializing header]
      launch: {provider: bad_download}
    corrections:
      - {text: "Download the weights again. If they were cloned with git, run `git lfs pull`."}
    action: RESTART_JOB
    drain: false
    blame: environment
    confidence: 0.9
    reason: A safetensors file is cut short, or is no such file. That says nothing against the model.
    source: safetensors, tensor.rs
    examples:
      - given: ["safetensors_rust.SafetensorError: Error while deserializing header: HeaderTooLarge"]
