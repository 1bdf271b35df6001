failure_class: gated_repo

rules:
  - id: gated-repo
    name: The model's repository is gated
    layer: 2
    output:
      phrases: [GatedRepoError, gated repo]
      launch: {provider: refused, requires: access to a gated repository}
    corrections:
      - {text: "Set HF_TOKEN to the token of an account that has accepted the model's terms.", needs_person: true}
    action: CHECK_APPLICATION
    drain: false
    blame: application
    confidence: 0.9
    reason: The hub gives this model only to accounts that have been granted access. Trying again will not help.
    source: huggingface_hub, errors.py
    examples:
      - given: ["huggingface_hub.errors.GatedRepoError: 401 Client Error."]

  - id: gated-repo-denied
    name: This account may not use the gated model
    layer: 2
    output:
      phrases: [GatedRepoError, gated repo]
      beside: [403 Client Error, not in the authorized list, awaiting a review]
      launch: {provider: refused, requires: access to a gated repository}
    corrections:
      - {text: "Ask for access on the model's page, and let the token read gated repositories.", needs_person: true}
    action: CHECK_APPLICATION
    drain: false
    blame: application
    confidence: 0.95
    reason: The hub knows the token, and its account has not been granted access. Trying again will not help.
    source: huggingface_hub, errors.py
    examples:
      - given: ["huggingface_hub.errors.GatedRepoError: 403 Client Error."]
