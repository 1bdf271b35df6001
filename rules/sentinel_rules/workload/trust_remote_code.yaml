failure_class: trust_remote_code

rules:
  - id: trust-remote-code
    name: The model needs its own code to be run
    layer: 2
    output:
      phrases: [Failed to load the model config, contains custom code, requires you to execute]
      launch: {requires: trust_remote_code}
    corrections:
      - text: Read the code in the model's repository. If you trust it, pin its revision and add --trust-remote-code.
        flags: {--trust-remote-code: null}
        needs_person: true
    action: CHECK_APPLICATION
    drain: false
    blame: application
    confidence: 0.9
    reason: The model's repository holds code that must run to load it, and the launch does not allow that.
    source: vLLM, transformers_utils/config.py; transformers, dynamic_module_utils.py
    examples:
      - given: ["ValueError: The repository for acme/model contains custom code which must be executed to correctly load the model."]
      - {decides: false, given: ["INFO 03-02 10:00:00 [core.py:9] with config: model='acme/model', trust_remote_code=False"]}
