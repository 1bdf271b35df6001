# Any user can log under smartd's name, so none of these drains.
failure_class: drive_warning
part: disks
same_as: [disk_failure, disk_reset, disk_errors]

rules:
  - id: smartd-failing
    name: smartd reports a failing drive
    line:
      keyword: "Device: /dev/"
      pattern: '\ADevice: /dev/(?P<device>[^ ,]+(?: \[\w+_disk_\d+\])?)[^,]*, (?:FAILED SMART self-check|Failed SMART usage|SMART Failure: |Critical Warning \(0x(?:0[^02]|[^0].)\)|Self-Test Log error count increased|new Self-Test Log error|[1-9]\d* [\w ()]+ sectors)'
      writer: smartd
    action: NEEDS_HUMAN_REVIEW
    drain: false
    blame: hardware
    confidence: 0.8
    reason: The drive predicts its own failure, has failed a self-test, or has sectors that it cannot read.
    source: smartmontools, smartd.cpp
    steps:
      - {text: "Read the drive's health, and plan to replace it.", command: sudo smartctl -x /dev/DRIVE}
    examples:
      - given: ["Mar 03 08:00:10 example smartd[912]: Device: /dev/sdb [SAT], FAILED SMART self-check. BACK UP DATA NOW!"]
      - given: ["Mar 03 08:00:10 example smartd[912]: Device: /dev/bus/0 [megaraid_disk_05] [SAT], 8 Currently unreadable (pending) sectors"]
      - given: ["Mar 03 08:00:10 example smartd[912]: Device: /dev/sdb [SAT], 3 Offline uncorrectable sectors (changed +1)"]
      - given: ["Mar 03 08:00:10 example smartd[912]: Device: /dev/sdc, SMART Failure: FAILURE PREDICTION THRESHOLD EXCEEDED"]
      - given: ["Mar 03 08:00:10 example smartd[912]: Device: /dev/nvme0, Critical Warning (0x04): Reliability"]
      - decides: false
        given:
          - "Mar 03 08:00:10 example smartd[912]: Device: /dev/nvme0, number of Error Log entries increased from 25 to 27"
          - "Mar 03 08:00:10 example smartd[912]: Device: /dev/sdb [SAT], No more Currently unreadable (pending) sectors, warning condition reset after 1 email"
          - "Mar 03 08:00:10 example smartd[912]: Device: /dev/sdb [SAT], Self-Test Log error count decreased from 1 to 0"

  - id: smartd-too-hot
    name: smartd reports a drive outside its temperature range
    line:
      keyword: "Device: /dev/"
      pattern: '\ADevice: /dev/(?P<device>[^ ,]+)[^,]*, Critical Warning \(0x02\)'
      writer: smartd
    action: MONITOR
    drain: false
    blame: environment
    confidence: 0.7
    reason: The drive slows down until it has cooled.
    source: smartmontools, smartd.cpp; NVMe base specification
    examples:
      - given: ["Mar 03 08:00:10 example smartd[912]: Device: /dev/nvme0, Critical Warning (0x02): Temperature"]
