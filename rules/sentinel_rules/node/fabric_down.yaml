failure_class: fabric_down
part: nvlink
follows:
  - {classes: [fabric_down], scope: node, until_remedy: true}

rules:
  - id: fabric-manager-down
    name: Fabric Manager is not running
    watch: {reading: fabric_manager_down, at_least: 1, polls: 6, grace: true, clears: true}
    action: FIX_HOST_SOFTWARE
    drain: true
    blame: host_software
    confidence: 0.9
    reason: This host has NVSwitches, and without Fabric Manager new CUDA jobs fail with error 802.
    source: NVIDIA Fabric Manager guide
    steps:
      - text: Start it. Its version must equal the driver's.
        command: sudo systemctl restart nvidia-fabricmanager; systemctl status nvidia-fabricmanager
    examples:
      - given: [{at: 1000, device: null, readings: {fabric_manager_down: 1}, polls: 6}]
      - {decides: false, given: [{at: 30, device: null, readings: {fabric_manager_down: 1}, polls: 6}]}

  - id: fabric-not-joined
    name: The GPU has not joined the NVLink fabric
    watch: {reading: fabric_failed, at_least: 1, polls: 6, grace: true, clears: true}
    action: FIX_HOST_SOFTWARE
    drain: true
    blame: host_software
    confidence: 0.75
    reason: The GPU's registration with the fabric failed or never finished, or its routes are broken, so it cannot reach its peers.
    source: NVML reference, GPU fabric info; DCGM's health rules
    steps:
      - {text: Read why in Fabric Manager's log., command: journalctl -u nvidia-fabricmanager -b}
      - text: If this fabric is shared (FABRIC_MODE=1 or 2) and the GPU is idle, set `fabric_manager_config` so that the agent knows.
    examples:
      - given: [{at: 1000, readings: {fabric_failed: 1}, polls: 6}]

  - id: fabric-degraded
    name: The NVLink fabric is degraded
    # A route that recovers within a minute is no fault.
    watch: {reading: fabric_degraded, at_least: 1, polls: 6, grace: true, clears: true}
    action: DRAIN_NODE
    drain: true
    blame: unknown
    confidence: 0.8
    reason: The GPU reaches its peers with less than its full bandwidth, which slows every job that includes it.
    source: NVML reference, GPU fabric health; DCGM's health rules fail on degraded bandwidth and on route recovery
    steps:
      - text: Read the fabric's health, then check the NVLink switches and cables of this GPU's domain.
        command: nvidia-smi -q -i {gpu} | grep -A 14 '^ *Fabric$'
    examples:
      - given: [{at: 1000, readings: {fabric_degraded: 1}, polls: 6}]
      - {decides: false, given: [{at: 1000, readings: {fabric_degraded: 1}, polls: 5}]}

  - id: fabric-manager-mismatch
    name: Fabric Manager and the driver differ in version
    line:
      keyword: "don't match with"
      pattern: '\A(?:fabric manager )?.{0,30}driver interface version \S+ don''t match with driver version'
      writer: fabric-manager
    action: FIX_HOST_SOFTWARE
    drain: true
    blame: host_software
    confidence: 0.95
    reason: Fabric Manager stops unless its version is the driver's, and new CUDA jobs then fail with error 802.
    source: NVIDIA Fabric Manager guide
    steps:
      - text: Install the Fabric Manager of the driver's version, and start it.
        command: cat /proc/driver/nvidia/version; nv-fabricmanager --version
    examples:
      - given: ["Mar 03 08:00:10 example nv-fabricmanager[2210]: fabric manager NVIDIA GPU driver interface version 570.86.15 don't match with driver version 570.124.06. Please update with matching NVIDIA driver package."]
      - decides: false
        given: ["Mar 03 08:00:10 example python3[2210]: fabric manager NVIDIA GPU driver interface version 570.86.15 don't match with driver version 570.124.06. Please update with matching NVIDIA driver package."]

  - id: fabric-topology-unknown
    name: Fabric Manager does not find all NVSwitches
    line:
      keyword: "don't match with"
      pattern: '\A(?:detected )?number of NVSwitches don''t match with any supported system topology'
      writer: fabric-manager
    action: REBOOT_NODE
    drain: true
    blame: unknown
    confidence: 0.8
    reason: A switch is missing, or was not passed to this virtual machine, so Fabric Manager stops.
    source: NVIDIA Fabric Manager guide; gpud
    steps:
      - text: Count the switches on the bus.
        command: lspci -d 10de::0680
    examples:
      - given: ["Mar 03 08:00:10 example nv-fabricmanager[2210]: detected number of NVSwitches don't match with any supported system topology, aborting fabric manager"]

  - id: fabric-manager-started
    name: Fabric Manager has set up the fabric
    line:
      keyword: "Successfully configured"
      pattern: '\ASuccessfully configured all the available .*NVSwitches'
      clears: [fabric-manager-mismatch, fabric-topology-unknown, fabric-manager-failed]
      writer: fabric-manager
    action: MONITOR
    drain: false
    blame: host_software
    confidence: 0.8
    reason: Fabric Manager failed to start, and a later start succeeded.
    source: NVIDIA Fabric Manager guide
    examples:
      - given:
          - "Mar 03 08:00:10 example nv-fabricmanager[2210]: fabric manager NVIDIA GPU driver interface version 570.86.15 don't match with driver version 570.124.06. Please update with matching NVIDIA driver package."
          - "Mar 03 08:00:50 example nv-fabricmanager[2210]: Successfully configured all the available GPUs and NVSwitches to route NVLink traffic."
