failure_class: link_errors
follows:
  - {classes: [nvlink_failure, switch_port_failure, switch_failure, gpu_off_bus, link_errors], scope: node}

rules:
  - id: nvlink-errors
    name: An NVLink is seeing many errors
    # DCGM fails a link at 100 CRC errors a second. These are corrected by replay, so we only watch.
    watch: {reading: nvlink_errors, measure: per_minute, at_least: 6000, polls: 2, grace: true}
    action: MONITOR
    drain: false
    blame: hardware
    confidence: 0.7
    reason: A link keeps resending damaged packets. Nothing is lost, but it is slower and may go down.
    source: DCGM's health rules
    examples:
      - given:
          - {at: 1000, readings: {nvlink_errors: 0}}
          - {at: 1010, readings: {nvlink_errors: 5000}}
          - {at: 1020, readings: {nvlink_errors: 9000}}

  - id: nvlink-recovered
    name: An NVLink had to retrain
    watch: {reading: nvlink_recoveries, measure: rise, at_least: 1, grace: true}
    action: MONITOR
    drain: false
    blame: hardware
    confidence: 0.7
    reason: A link lost its signal and went through recovery. If it stays down, that is a finding of its own.
    source: DCGM's health rules
    examples:
      - given:
          - {at: 1000, readings: {nvlink_recoveries: 4}}
          - {at: 1010, readings: {nvlink_recoveries: 5}}
