# These lines name no part, so a line that names a DIMM leads the finding.
failure_class: machine_check
part: memory_cpu
symptom: true
follows:
  - {classes: [dimm_uncorrected], scope: node}

rules:
  - id: machine-check-uncorrected
    name: An uncorrected machine check
    # The first digit of the status word holds bit 61, which means uncorrected.
    line:
      keyword: "[Hardware Error]"
      pattern: '\A(?:mce: )?\[Hardware Error\]: +(?:CPU \d+: Machine Check(?: Exception|: \w+ Bank \d+: [abef][[:xdigit:]]{15})|Machine check: Processor context corrupt|Uncorrected, software|System Fatal error|CPU:\d+ .*_STATUS\[[^|]*\|UE\|)'
    action: DRAIN_NODE
    drain: true
    blame: hardware
    confidence: 0.9
    reason: The processor reported a hardware error that it could not correct.
    source: Intel's and AMD's manuals, machine check architecture
    steps:
      - text: Read which processor, DIMM or bus the record names.
        command: sudo ras-mc-ctl --errors; sudo ipmitool sel elist | tail
      - text: Run the server vendor's hardware test, have the part replaced, and then resolve this finding.
    examples:
      - given: ["[100.000000] mce: [Hardware Error]: CPU 12: Machine Check: 0 Bank 7: b200000000070005"]
      - given: ["mce: [Hardware Error]: CPU 3: Machine Check Exception: 5 Bank 4: be00000000800400"]
      - given: ["[Hardware Error]: Uncorrected, software restartable error."]
      - given: ["[Hardware Error]: CPU:8 (19:1:1) MC0_STATUS[-|UE|MiscV|AddrV|-|-|-|-|Poison|-]: 0xbc00080001010135"]
      - decides: false
        given: ["[100.000000] mce: [Hardware Error]: CPU 12: Machine Check: 0 Bank 7: 8c00004000010090"]
      - decides: false
        given: ["[100.000000] mce: [Hardware Error]: CPU 12: Machine Check: 0 Bank 7: cc00418000010091"]
      - decides: false
        given: ["mce: CPU supports 20 MCE banks"]

  - id: machine-check-panic
    name: The node crashed on a hardware error
    line:
      keyword: "Kernel panic"
      pattern: '\AKernel panic(?: - not syncing)?: (?:(?:Fatal (?:local )?|Uncorrected )?[Mm]achine check|CPU context corrupt|Fatal hardware error|GHES: Fatal|Timeout: Not all CPUs entered broadcast)'
    action: DRAIN_NODE
    drain: true
    blame: hardware
    confidence: 0.9
    reason: The kernel stopped because a hardware error left it no safe way to go on.
    source: Linux, machine check handler
    steps:
      - text: Read which processor, DIMM or bus the record names.
        command: sudo ras-mc-ctl --errors; sudo ipmitool sel elist | tail
      - text: Run the server vendor's hardware test, have the part replaced, and then resolve this finding.
    examples:
      - given: ["Kernel panic - not syncing: Fatal local machine check"]
      - given: ["Kernel panic - not syncing: Uncorrected machine check"]
      - given: ["Kernel panic - not syncing: Machine check from unknown source"]
      - given: ["Kernel panic: CPU context corrupt"]

  - id: firmware-fatal-error
    name: The firmware reported a fatal hardware error
    line:
      keyword: "[Hardware Error]"
      pattern: '\A\{\d+\}\[Hardware Error\]: +event severity: fatal'
    action: DRAIN_NODE
    drain: true
    blame: hardware
    confidence: 0.9
    reason: The platform had an error that it could not contain.
    source: UEFI specification, Common Platform Error Record; node-problem-detector
    steps:
      - text: Read which processor, DIMM or bus the record names.
        command: sudo ras-mc-ctl --errors; sudo ipmitool sel elist | tail
      - text: Run the server vendor's hardware test, have the part replaced, and then resolve this finding.
    examples:
      - given:
          - "[100.000000] {2}[Hardware Error]: event severity: fatal"
          - "[100.001000] {2}[Hardware Error]:  Error 0, type: fatal"
          - "[100.002000] {2}[Hardware Error]:   section_type: general processor error"
      - decides: false
        given:
          - "[100.000000] {2}[Hardware Error]: event severity: corrected"
          - "[100.001000] {2}[Hardware Error]:  Error 0, type: corrected"

  - id: memory-page-lost
    name: The kernel lost a page of memory
    line:
      keyword: ["Memory failure: ", "hardware memory "]
      pattern: '\A(?:Memory failure: 0x[[:xdigit:]]+: (?:recovery action|Sending SIGBUS|Killing|already hardware poisoned)|(?:mce: )?Uncorrected hardware memory error|MCE: Killing .* due to hardware memory corruption)'
    action: DRAIN_NODE
    drain: true
    blame: hardware
    confidence: 0.9
    reason: A page held an uncorrected error, so the kernel took it out of use and ended any process that needed it.
    source: Linux hwpoison documentation
    steps:
      - text: Find the DIMM's slot, from its label or from the BMC's event log.
        command: sudo ras-mc-ctl --error-count; sudo ipmitool sel elist | tail
      - text: Have the DIMM replaced, and then resolve this finding.
    examples:
      - given: ["Memory failure: 0x3b41c7: recovery action for dirty LRU page: Recovered"]
      - given: ["mce: Uncorrected hardware memory error in user-access at 3b41c7a40"]
      - decides: false
        given: ["soft offline: 0x3b41c7: invalidated"]

  - id: mcelog-uncorrected
    name: mcelog reports an uncorrected machine check
    # Any user can log this line, so only the kernel's own drains.
    line:
      keyword: "MCGSTATUS"
      pattern: '\ASTATUS [abef][[:xdigit:]]{15} MCGSTATUS'
      writer: mcelog
    action: NEEDS_HUMAN_REVIEW
    drain: false
    blame: hardware
    confidence: 0.8
    reason: mcelog decoded a hardware error that the processor could not correct. If the node confirms it, drain the node.
    source: mcelog; Intel's manual, machine check architecture
    steps:
      - text: Read which processor, DIMM or bus the record names.
        command: sudo mcelog --client; sudo ipmitool sel elist | tail
    examples:
      - given: ["Mar 03 08:00:10 example mcelog[1810]: STATUS bd80000000100134 MCGSTATUS 7"]
      - {decides: false, given: ["Mar 03 08:00:10 example mcelog[1810]: STATUS 9c00004001010092 MCGSTATUS 0"]}
      # A thermal event has a shorter status.
      - {decides: false, given: ["Mar 03 08:00:10 example mcelog[1810]: STATUS a8030282 MCGSTATUS 0"]}
