failure_class: switch_failure
follows:
  - {classes: [gpu_off_bus, switch_failure], scope: node}
