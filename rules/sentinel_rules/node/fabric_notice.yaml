failure_class: fabric_notice
part: nvlink
symptom: true
follows:
  - {classes: [fabric_down], scope: node}

rules:
  - id: fabric-manager-no-switch
    name: Fabric Manager found no NVSwitch
    line:
      keyword: "NV_WARN_NOTHING_TO_DO"
      pattern: '\Arequest to query NVSwitch device information .*NV_WARN_NOTHING_TO_DO'
      writer: fabric-manager
    action: MONITOR
    drain: false
    blame: host_software
    confidence: 0.6
    reason: That is harmless on a machine with no NVSwitch. On an HGX B200 it means that the NVLink subnet manager is missing, and CUDA cannot start.
    source: NVIDIA Fabric Manager guide
    steps:
      - text: If the machine has NVSwitches, install `nvlsm` and load `ib_umad`. If it has none, disable the service.
    examples:
      - given: ["Mar 03 08:00:10 example nv-fabricmanager[2210]: request to query NVSwitch device information from NVSwitch driver failed with error:WARNING Nothing to do [NV_WARN_NOTHING_TO_DO]"]

  - id: fabric-multicast-failed
    name: Fabric Manager could not set up a multicast group
    line:
      keyword: "the GPU handle"
      pattern: '\Afailed to find the GPU handle \d+ in the multicast team'
      writer: fabric-manager
    action: FIX_HOST_SOFTWARE
    drain: false
    blame: host_software
    confidence: 0.7
    reason: Fabric Manager does not know a GPU that a job named, as after it was restarted without a reset. Jobs that use NVLink SHARP fail.
    source: NVIDIA Fabric Manager guide; gpud
    steps:
      - text: Read Fabric Manager's log.
        command: journalctl -u nvidia-fabricmanager -b; tail -50 /var/log/fabricmanager.log
      - text: When the node is next free, reboot it.
    examples:
      - given: ["[Mar 03 2026 08:00:10] [ERROR] [tid 2214] failed to find the GPU handle 8120394410287736121 in the multicast team request setup 3310029187744120054."]

  - id: fabric-manager-failed
    name: Fabric Manager has failed
    # The line does not show that the node has NVSwitches, and any user can log it, so it does not drain.
    line:
      keyword: ["fabricmanager.service", "fabric manager service"]
      pattern: '\A(?:nvidia-fabricmanager\.service:? (?:Failed with result|failed\.)|Failed to start (?:nvidia-fabricmanager\.service|NVIDIA fabric manager service))'
      writer: systemd
    action: FIX_HOST_SOFTWARE
    drain: false
    blame: host_software
    confidence: 0.7
    reason: The service failed, and the log shows no later start. On a host with NVSwitches, new CUDA jobs then fail with error 802.
    source: systemd; NVIDIA Fabric Manager guide
    steps:
      - text: See whether it runs now, and why it failed. If the machine has NVSwitches, keep jobs off it until the service runs.
        command: systemctl status nvidia-fabricmanager; tail -50 /var/log/fabricmanager.log
    examples:
      - given: ["Mar 03 08:00:10 example systemd[1]: nvidia-fabricmanager.service: Failed with result 'exit-code'."]
      - given: ["Mar 03 08:00:10 example systemd[1]: Failed to start nvidia-fabricmanager.service - NVIDIA fabric manager service."]
      - given: ["Mar 03 08:00:10 example systemd: Failed to start NVIDIA fabric manager service."]
      - decides: false
        given: ["Mar 03 08:00:10 example systemd[1]: nvidia-fabricmanager.service: Deactivated successfully."]
      - decides: false
        given: ["Mar 03 08:00:10 example python3[2210]: systemd[1]: Failed to start NVIDIA fabric manager service."]

  - id: fabric-manager-not-needed
    signals: [fabric-manager-failed]
    when:
      together_with: [fabric-manager-no-switch]
    action: MONITOR
    drain: false
    blame: host_software
    confidence: 0.5
    reason: The service failed because it found no NVSwitch.
    source: NVIDIA Fabric Manager guide
    steps:
      - text: If the machine has NVSwitches, install `nvlsm` and load `ib_umad`. If it has none, disable the service.
    examples:
      - given:
          - "Mar 03 08:00:10 example nv-fabricmanager[2210]: request to query NVSwitch device information from NVSwitch driver failed with error:WARNING Nothing to do [NV_WARN_NOTHING_TO_DO]"
          - "Mar 03 08:00:10 example systemd[1]: nvidia-fabricmanager.service: Failed with result 'exit-code'."

  - id: fabric-manager-restarted
    name: Fabric Manager has started again
    line:
      keyword: ["fabricmanager.service", "fabric manager service"]
      pattern: '\AStarted (?:nvidia-fabricmanager\.service|NVIDIA fabric manager service)'
      clears: [fabric-manager-failed]
      writer: systemd
    action: MONITOR
    drain: false
    blame: host_software
    confidence: 0.7
    reason: Fabric Manager failed, and a later start succeeded.
    source: systemd
    examples:
      - given:
          - "Mar 03 08:00:10 example systemd[1]: nvidia-fabricmanager.service: Failed with result 'signal'."
          - "Mar 03 08:00:50 example systemd[1]: Started NVIDIA fabric manager service."
