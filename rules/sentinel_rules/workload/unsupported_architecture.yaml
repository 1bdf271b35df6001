failure_class: unsupported_architecture

rules:
  - id: unsupported-architecture
    name: The engine does not know this model's architecture
    layer: 1
    output:
      phrases: [are not supported for now, does not recognize this architecture, was supported in vLLM until]
      beside: [architecture]
      versions: {at_least: "0.6.4"}
      launch: {incompatible_with: engine_version}
    corrections:
      - {text: Install a release of vLLM and transformers that has this architecture., needs_person: true}
    action: CHECK_APPLICATION
    drain: false
    blame: application
    confidence: 0.9
    reason: The installed vLLM or transformers has no code for this architecture.
    source: vLLM, model_executor/models/registry.py; transformers, configuration_auto.py
    examples:
      - given: ["ValueError: Model architectures ['NewForCausalLM'] are not supported for now."]

  # Early releases say the same of an architecture that they know and could not import.
  - id: unsupported-or-broken-architecture
    name: The engine does not know this model's architecture, or could not import it
    layer: 1
    output:
      phrases: [are not supported for now, does not recognize this architecture]
      beside: [architecture]
      versions: {at_most: "0.6.3"}
      role: symptom
      launch: {incompatible_with: engine_version}
    corrections:
      - {text: "If the message lists it as supported, look further up for a failed import. If not, upgrade vLLM.", needs_person: true}
    action: CHECK_APPLICATION
    drain: false
    blame: application
    confidence: 0.7
    reason: The installed vLLM has no code for this architecture, or its import failed.
    source: Reports in vLLM's issue tracker on 0.6.3
    examples:
      - given:
          - "INFO 10-20 10:00:00 api_server.py:528] vLLM API server version 0.6.3.post1"
          - "ValueError: Model architectures ['NewForCausalLM'] are not supported for now."
