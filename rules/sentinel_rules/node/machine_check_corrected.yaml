failure_class: machine_check_corrected
part: memory_cpu
symptom: true
follows:
  - {classes: [dimm_corrected, dimm_uncorrected, machine_check], scope: node}

rules:
  - id: machine-check-corrected
    name: A corrected machine check
    line:
      keyword: "[Hardware Error]"
      pattern: '\A(?:mce: )?\[Hardware Error\]: +(?:CPU \d+: Machine Check: \w+ Bank \d+: [89cd][[:xdigit:]]{15}|Corrected error, no action required)'
    action: MONITOR
    drain: false
    blame: hardware
    confidence: 0.7
    reason: The processor corrected a hardware error. No data was lost.
    source: Intel's and AMD's manuals, machine check architecture
    examples:
      - given: ["[100.000000] mce: [Hardware Error]: CPU 12: Machine Check: 0 Bank 7: 9c00004001010092"]
      - given: ["[Hardware Error]: Corrected error, no action required."]
      - decides: false
        given: ["[100.000000] mce: [Hardware Error]: CPU 12: Machine Check: 0 Bank 7: b200000000070005"]

  - id: machine-check-storm
    signals: [machine-check-corrected, mcelog-corrected]
    when:
      count: {at_least: 10}
    action: NEEDS_HUMAN_REVIEW
    drain: false
    blame: hardware
    confidence: 0.8
    reason: The processor keeps correcting errors, so a cache, a link or a DIMM is wearing out.
    source: Sichek's limit of 10 corrected machine checks
    steps:
      - text: Read which processor, DIMM or bus the record names.
        command: sudo ras-mc-ctl --errors; sudo ipmitool sel elist | tail
      - text: Have the part replaced when the node is next free, and then resolve this finding.
    examples:
      - given:
          - "[100.000000] mce: [Hardware Error]: CPU 12: Machine Check: 0 Bank 7: 9c00004001010092"
          - "[101.000000] mce: [Hardware Error]: CPU 12: Machine Check: 0 Bank 7: 9c00004001010092"
          - "[102.000000] mce: [Hardware Error]: CPU 12: Machine Check: 0 Bank 7: 9c00004001010092"
          - "[103.000000] mce: [Hardware Error]: CPU 12: Machine Check: 0 Bank 7: 9c00004001010092"
          - "[104.000000] mce: [Hardware Error]: CPU 12: Machine Check: 0 Bank 7: 9c00004001010092"
          - "[105.000000] mce: [Hardware Error]: CPU 12: Machine Check: 0 Bank 7: 9c00004001010092"
          - "[106.000000] mce: [Hardware Error]: CPU 12: Machine Check: 0 Bank 7: 9c00004001010092"
          - "[107.000000] mce: [Hardware Error]: CPU 12: Machine Check: 0 Bank 7: 9c00004001010092"
          - "[108.000000] mce: [Hardware Error]: CPU 12: Machine Check: 0 Bank 7: 9c00004001010092"
          - "[109.000000] mce: [Hardware Error]: CPU 12: Machine Check: 0 Bank 7: 9c00004001010092"

  - id: hardware-error-logged
    name: The platform logged a hardware error
    line:
      keyword: "[Hardware Error]"
      pattern: '\A(?:mce: |\{\d+\})?\[Hardware Error\]: +(?:Machine check events logged|Deferred error|event severity: (?:corrected|recoverable))'
    action: MONITOR
    drain: false
    blame: hardware
    confidence: 0.5
    reason: The node went on running. This line does not say which part had the error.
    source: Linux, machine check handler and APEI
    steps:
      - text: Read which processor, DIMM or bus the record names.
        command: sudo ras-mc-ctl --errors; sudo ipmitool sel elist | tail
    examples:
      - given: ["mce: [Hardware Error]: Machine check events logged"]
      - given:
          - "[100.000000] {2}[Hardware Error]: event severity: recoverable"
          - "[100.001000] {2}[Hardware Error]:  Error 0, type: recoverable"
          - "[100.002000] {2}[Hardware Error]:   section_type: PCIe error"

  - id: hardware-error-before-boot
    name: The firmware kept a fatal error from before this boot
    line:
      keyword: "[Hardware Error]"
      pattern: '\A\[Hardware Error\]: +event severity: fatal'
    action: NEEDS_HUMAN_REVIEW
    drain: false
    blame: unknown
    confidence: 0.5
    reason: The last boot may have ended in a hardware error. Some firmware also leaves this record after a forced reset.
    source: ACPI specification, Boot Error Record Table
    steps:
      - text: Read which processor, DIMM or bus the record names.
        command: sudo ras-mc-ctl --errors; sudo ipmitool sel elist | tail
    examples:
      - given:
          - "[100.000000] BERT: Error records from previous boot:"
          - "[100.001000] [Hardware Error]: event severity: fatal"
          - "[100.002000] [Hardware Error]:   section_type: Firmware Error Record Reference"

  - id: mcelog-corrected
    name: mcelog reports a corrected machine check
    line:
      keyword: "MCGSTATUS"
      pattern: '\ASTATUS [89cd][[:xdigit:]]{15} MCGSTATUS'
      writer: mcelog
    action: MONITOR
    drain: false
    blame: hardware
    confidence: 0.7
    reason: The processor corrected a hardware error. No data was lost.
    source: mcelog; Intel's manual, machine check architecture
    examples:
      - given: ["Mar 03 08:00:10 example mcelog[1810]: STATUS 9c00004001010092 MCGSTATUS 0"]

  - id: mcelog-threshold
    name: Memory errors have passed mcelog's limit
    line:
      keyword: ["exceeded threshold", "exceed threshold"]
      pattern: '\A(?:\w+ \w+ memory error count (?:\d+ )?exceeded|Corrected memory errors on page \w+ exceed) threshold'
      writer: mcelog
    action: NEEDS_HUMAN_REVIEW
    drain: false
    blame: hardware
    confidence: 0.75
    reason: A DIMM, a socket or a page has had more errors than mcelog's settings allow.
    source: mcelog, memdb.c and page.c
    steps:
      - text: Read which processor, DIMM or bus the record names.
        command: sudo mcelog --client; sudo ipmitool sel elist | tail
    examples:
      - given: ["Mar 03 08:00:10 example mcelog: corrected DIMM memory error count exceeded threshold: 10 in 24h"]
      - given: ["Mar 03 08:00:10 example mcelog: Corrected memory errors on page 5d1a2000 exceed threshold 10 in 24h: 10 in 24h"]
