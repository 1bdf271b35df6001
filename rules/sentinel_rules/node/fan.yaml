failure_class: fan
part: chassis

rules:
  - id: fan-failed
    name: A fan has failed
    result: {test: fans}
    action: NEEDS_HUMAN_REVIEW
    drain: false
    blame: hardware
    confidence: 0.8
    reason: The BMC reports a fan as slow, stopped or gone. The others make up for it, so the node stays in service.
    source: the BMC's sensors
    steps:
      - {text: "Replace the fan. If it turns as fast as the others, correct its threshold in the BMC.", command: "sudo ipmitool sdr type 'Fan'"}
      - text: If the bay is empty by design, as in some liquid-cooled nodes, name its sensor in the probe's `empty_fan_bays`.
    examples:
      - results: [{test: fans, device: fans, outcome: failed, readings: {down: 1, down_of_unknown_spares: 1}}]
      - results: [{test: fans, device: fans, outcome: failed, readings: {down: 2, down_of_unknown_spares: 2}}]

  - id: fan-no-spare
    name: No spare fan is left
    result: {test: fans, at_most: {spare: 0}}
    action: DRAIN_NODE
    drain: true
    blame: hardware
    confidence: 0.85
    reason: The fans have lost their redundancy, so one more failure would overheat the node. A reboot does not mend a fan.
    source: the BMC's sensors
    steps:
      - {text: "Replace the fan. If it turns as fast as the others, correct its threshold in the BMC.", command: "sudo ipmitool sdr type 'Fan'"}
    examples:
      - results: [{test: fans, device: fans, outcome: failed, readings: {down: 2, spare: 0}}]

  - id: fans-failed
    name: Several fans have failed
    result: {test: fans, at_least: {down_of_unknown_spares: 3}}
    action: DRAIN_NODE
    drain: true
    blame: hardware
    confidence: 0.7
    reason: Three or more rotors are down, which is more than one fan module holds, and the BMC does not say how many are spare.
    source: the BMC's sensors; the count is this project's
    steps:
      - {text: "Replace the fan. If it turns as fast as the others, correct its threshold in the BMC.", command: "sudo ipmitool sdr type 'Fan'"}
    examples:
      - results: [{test: fans, device: fans, outcome: failed, readings: {down: 3, down_of_unknown_spares: 3}}]
