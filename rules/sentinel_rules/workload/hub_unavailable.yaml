failure_class: hub_unavailable

rules:
  - id: hub-unavailable
    name: The model hub did not answer
    layer: 5
    output:
      phrases:
        - Server Error
        - Server error '5
        - Too Many Requests
        - Read timed out
        - ReadTimeout
        - ConnectTimeout
        - Max retries exceeded
      beside: [huggingface, hf.co, hf-mirror, HfHubHTTPError, modelscope]
      # The client is still trying; or the cause is this host's certificates or proxy, which will not pass.
      unless: [", retrying", Retrying in, thrown while requesting, Trying to resume, SSLCertVerificationError, ProxyError]
      launch: {provider: outage}
    corrections:
      - {text: "Try again. If the model is already in the cache, HF_HUB_OFFLINE=1 does without the hub."}
    action: RESTART_JOB
    drain: false
    blame: environment
    confidence: 0.85
    reason: The hub, or the way to it, was down or slow. That says nothing against the model or the node.
    source: huggingface_hub, utils/_http.py; vLLM, transformers_utils/repo_utils.py
    examples:
      - given: ["HfHubHTTPError: 502 Server Error: Bad Gateway for url: https://huggingface.co/api/models/acme/model"]
      - decides: false
        given: ["ERROR 03-02 10:00:00 [repo_utils.py:9] Error retrieving file list: huggingface.co: Read timed out., retrying 1 of 2"]

  # transformers says this whatever kept it from the hub, offline mode included.
  - id: hub-not-reached
    name: The model hub could not be reached
    layer: 5
    output:
      phrases: [couldn't connect to 'http]
      role: symptom
      launch: {provider: outage}
    corrections:
      - {text: "Try again, and see that HF_HUB_OFFLINE is not set and that the node can reach the hub."}
    action: RESTART_JOB
    drain: false
    blame: environment
    confidence: 0.6
    reason: The model is not in the cache, and the hub could not be reached.
    source: transformers, utils/hub.py
    examples:
      - given: ["OSError: We couldn't connect to 'https://huggingface.co' to load the files, and couldn't find them in the cached files."]
