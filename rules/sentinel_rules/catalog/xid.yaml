# Every Xid in use on Ampere and newer, after NVIDIA's Xid catalog of 2025-09-30. The notes, classes,
# blame and confidence are this project's own. A code that is not here goes to a person.
# A variant is what the parser decoded from the line's body; it lists only what differs.

# The job's own faults

- codes: {13: Graphics engine exception}
  failure_class: compute_exception
  <<: &application
    {category: application, severity: warning, action: CHECK_APPLICATION, drain: false, blame: application,
     confidence: 0.8, source: NVIDIA Xid catalog}
  note: A kernel did something illegal, such as reading out of range. That is nearly always the job's own bug.

- codes: {31: GPU memory page fault}
  failure_class: page_fault
  <<: *application
  note: Something used a GPU address that is not mapped. That is nearly always a bad pointer in the job.

- codes: {11: Invalid push buffer stream, 25: Illegal push buffer stream, 69: Graphics engine class error}
  failure_class: bad_commands
  <<: *application
  note: The GPU was sent commands that it could not accept. Suspect the job or its CUDA libraries.

- codes: {32: Corrupted push buffer stream, 80: Corrupted data sent to the GPU}
  failure_class: bad_commands
  <<: *application
  confidence: 0.6
  note: The command stream arrived damaged. NVIDIA points at the job first; a poor PCIe link can also do it.

- codes: {37: Unimplemented firmware method}
  failure_class: bad_commands
  <<: *application
  confidence: 0.6
  note: The firmware was asked for something that it does not implement. The GPU needs no recovery.

- codes: {137: NVLink privilege error}
  failure_class: bad_commands
  <<: *application
  note: A job made an illegal access to a peer GPU's memory. The link itself is not at fault.

- codes: {43: Job's channel stopped}
  failure_class: job_stopped
  <<: *application
  note: The driver stopped a job after the job's own fault. The GPU is unharmed.

- codes: {45: Channel cleaned up}
  failure_class: channel_cleanup
  <<: &watch
    {category: driver, severity: info, action: MONITOR, drain: false, blame: unknown, confidence: 0.7,
     source: NVIDIA Xid catalog}
  note: The driver tore down a job's channels. This follows other faults, and also Ctrl-C, SIGKILL and a reset.
  variants:
    caused:
      note: The driver tore down a job's channels because of an earlier Xid.

# Engines that failed a job and recovered

- codes: {8: GPU stopped processing}
  failure_class: engine_error
  <<: &engine
    {category: engine, severity: warning, action: RESTART_JOB, drain: false, blame: unknown, confidence: 0.7,
     source: NVIDIA Xid catalog}
  note: A job's work did not finish in time and was ended. Report it to the vendor if it keeps happening.

- codes:
    39: Copy engine 0 error
    40: Copy engine 1 error
    41: Copy engine 2 error
    70: Copy engine 3 error
    71: Copy engine 4 error
    72: Copy engine 5 error
    75: Copy engine 6 error
    76: Copy engine 7 error
    77: Copy engine 8 error
    85: Copy engine 9 error
    126: Copy engine 10 error
    127: Copy engine 11 error
    128: Copy engine 12 error
    129: Copy engine 13 error
    130: Copy engine 14 error
    131: Copy engine 15 error
    132: Copy engine 16 error
    133: Copy engine 17 error
    134: Copy engine 18 error
    135: Copy engine 19 error
  failure_class: engine_error
  <<: *engine
  note: A memory copy failed and ended its job. No reset is needed; report it if it keeps happening.

- codes:
    68: Video decoder 0 error
    83: Video decoder 1 error
    84: Video decoder 2 error
    88: Video decoder 3 error
    89: Video decoder 4 error
    96: Video decoder 5 error
    97: Video decoder 6 error
    98: Video decoder 7 error
    82: JPEG decoder 0 error
    99: JPEG decoder 1 error
    100: JPEG decoder 2 error
    101: JPEG decoder 3 error
    102: JPEG decoder 4 error
    103: JPEG decoder 5 error
    104: JPEG decoder 6 error
    105: JPEG decoder 7 error
    86: Optical flow engine 0 error
    139: Optical flow engine 1 error
  failure_class: engine_error
  <<: *engine
  note: A media engine failed and ended its job. No reset is needed; report it if it keeps happening.

- codes: {60: Security engine exception}
  failure_class: engine_error
  <<: *engine
  note: The SEC2 engine raised an exception and the job ended. NVIDIA suggests looking at the software.

- codes: {151: Key rotation error}
  failure_class: engine_error
  <<: *engine
  note: Encryption keys could not be rotated. Restart the virtual machine that owns the GPU, not the host.

- codes: {159: CHI non-data error}
  failure_class: channel_cleanup
  <<: *watch
  note: Usually a side effect of another fault. It needs a reset only where UVM or vGPU is in use.

- codes: {38: Firmware watchdog timeout, 44: Fault during a context switch, 141: CUDA fast path error}
  failure_class: driver_notice
  <<: *watch
  note: The GPU needs no recovery, though a job may have ended. Report it to the vendor if it keeps happening.

- codes: {66: Illegal register access by the driver, 67: Illegal access by the driver}
  failure_class: driver_notice
  <<: *watch
  blame: host_software
  note: The firmware refused something that the driver tried. The GPU needs no recovery.

- codes: {106: Management bus test message, 107: Silent management bus test message}
  failure_class: driver_notice
  <<: *watch
  action: NONE
  confidence: 0.95
  note: Someone sent a test message. Nothing is wrong.

- codes: {142: Video encoder 3 error}
  failure_class: engine_error
  <<: &review
    {category: engine, severity: warning, action: NEEDS_HUMAN_REVIEW, drain: false, blame: unknown,
     confidence: 0, source: NVIDIA Xid catalog}
  note: NVIDIA names no recovery for this error, and asks to be contacted.

# Memory

- codes: {48: Double-bit ECC error}
  failure_class: memory_uncorrectable
  <<: &memory
    {category: memory, severity: critical, action: RESET_GPU, drain: true, blame: hardware, confidence: 0.95,
     source: NVIDIA Xid catalog}
  note: GPU memory returned data that ECC could not repair. The GPU needs a reset.
  variants:
    dram:
      note: DRAM returned data that ECC could not repair. A reset puts a spare row in place of the bad one.
    sram:
      note: &sram On-chip SRAM returned data that could not be repaired. Reset; the SRAM threshold flag decides an RMA.
      steps: &sram_steps
        - text: If this shows that the SRAM threshold is exceeded, run the field diagnostic for an RMA.
          command: sudo nvidia-smi -q -d ECC -i {gpu}

- codes: {171: Uncorrectable DRAM error}
  failure_class: memory_uncorrectable
  <<: *memory
  confidence: 0.9
  note: This locates a double-bit error (Xid 48) in DRAM, and calls for the same reset.

- codes: {172: Uncorrectable SRAM error}
  failure_class: memory_uncorrectable
  <<: *memory
  confidence: 0.9
  note: *sram
  steps: *sram_steps

- codes: {140: Unrecovered ECC error}
  failure_class: memory_uncorrectable
  <<: *memory
  note: An uncorrectable error kept the driver from taking the bad memory out of use. The GPU needs a reset.

- codes: {94: Contained memory error}
  failure_class: memory_contained
  <<: *memory
  severity: warning
  action: RESTART_JOB
  drain: false
  confidence: 0.85
  note: The error reached one process only, and that process must restart. Others on the GPU can go on.
  variants:
    no-reset:
      note: The error reached one process only, and the driver asks for no reset (RST and D-RST are both No).
    reset: &reset_flag
      {failure_class: memory_uncorrectable, severity: critical, action: RESET_GPU, drain: true, confidence: 0.9,
       note: "After this memory error the driver asks for a reset (RST: Yes)."}
    drain-reset: &drain_flag
      {failure_class: memory_uncorrectable, severity: critical, action: RESET_GPU, drain: true, confidence: 0.9,
       note: "After this memory error the driver asks that work end and the GPU be reset (D-RST: Yes)."}

- codes: {95: Uncontained memory error}
  failure_class: memory_uncorrectable
  <<: *memory
  confidence: 0.9
  note: The error may have reached every process on the GPU. Reset it before any of them restarts.
  variants:
    reset: *reset_flag
    drain-reset: *drain_flag
    no-reset:
      {failure_class: memory_contained, severity: warning, drain: false, confidence: 0.7,
       note: "The jobs on this GPU must restart. The driver asks for no reset now (RST and D-RST are both No); the catalog advises one."}

- codes: {63: Memory row marked for remapping}
  failure_class: memory_repair_pending
  <<: &repair
    {category: memory, severity: warning, action: RESET_GPU, drain: false, blame: hardware, confidence: 0.9,
     source: NVIDIA Xid catalog}
  note: A weak row or page was recorded, and the next reset replaces it. This is not urgent, and no ground for an RMA.

- codes: {156: Resource marked for retirement}
  failure_class: memory_repair_pending
  <<: *repair
  note: A faulty part of the chip was marked for repair. The next reset puts a spare in its place.

- codes: {160: Memory channel marked for repair}
  failure_class: memory_repair_pending
  <<: *repair
  confidence: 0.7
  note: A memory channel was marked for repair. Work can go on; the repair takes a reset or, on some GPUs, a reboot.

- codes: {64: Memory remapping failed}
  failure_class: memory_repair_failed
  <<: *memory
  note: A bad row or page could not be replaced. Reset, then read the failure flag, which decides an RMA.
  steps:
    - text: If this shows that a remapping failure occurred, run the field diagnostic for an RMA.
      command: nvidia-smi -q -d ROW_REMAPPER -i {gpu}
  variants:
    exhausted:
      action: RUN_DIAGNOSTICS
      note: A bad row could not be replaced because no spare is left. If the field diagnostic agrees, this is an RMA.
      source: NVIDIA GPU Memory Error Management

- codes: {157: Resource retirement failed, 161: Memory channel repair failed}
  failure_class: memory_wear
  <<: &wear
    {category: memory, severity: warning, action: MONITOR, drain: false, blame: hardware, confidence: 0.8,
     source: NVIDIA Xid catalog}
  note: A faulty part could not be replaced by a spare. Work can run, but the fault may come again.

- codes: {92: High single-bit ECC error rate}
  failure_class: memory_wear
  <<: *wear
  note: ECC is correcting many errors. No data is lost, so keep running, but tell the vendor if it lasts.

- codes: {93: InfoROM wear limit exceeded}
  failure_class: memory_wear
  <<: *wear
  note: The card's small flash store has been rewritten too often. Computing is not affected.

- codes: {168: Errors in the write-protected region}
  failure_class: host_configuration
  <<: &software
    {category: driver, severity: warning, action: FIX_HOST_SOFTWARE, drain: false, blame: host_software,
     confidence: 0.8, source: NVIDIA Xid catalog}
  note: This is expected only while ECC is off. Turn ECC on.
  steps:
    - {text: Turn ECC on; it takes effect at the next reset., command: "sudo nvidia-smi -e 1 -i {gpu}"}

# Firmware, and a GPU that has stopped

- codes: {119: GSP firmware timed out, 120: GSP firmware crashed}
  failure_class: firmware_failure
  <<: &stopped
    {category: firmware, severity: critical, action: RESET_GPU, drain: true, blame: unknown, confidence: 0.9,
     source: NVIDIA Xid catalog}
  note: The GPU's system processor stopped answering. Either the chip or the driver's firmware can cause it.

- codes: {62: Internal microcontroller halted}
  failure_class: firmware_failure
  <<: *stopped
  note: The GPU's power management processor halted, and only a reset restarts it.

- codes: {46: GPU stopped processing, 158: Fatal GPU timeout}
  failure_class: gpu_timeout
  <<: *stopped
  note: The GPU stopped answering in time, and needs a reset.

- codes: {109: Context switch timeout}
  failure_class: gpu_timeout
  <<: *stopped
  confidence: 0.6
  note: The GPU could not switch between jobs in time. The catalog asks for a reset; software is often the cause.

- codes: {143: GPU failed to initialise}
  failure_class: firmware_failure
  <<: *stopped
  note: The GPU's firmware did not finish booting. Reset it, and go to the vendor if it fails again.

- codes: {110: Security fault}
  failure_class: firmware_failure
  <<: *stopped
  note: The GPU locked itself after a security check failed. Undo recent hardware changes; it may take a cold start.

- codes: {167: Fatal PCIe timeout, 169: Security microcontroller halted}
  failure_class: firmware_failure
  <<: *review
  category: firmware
  severity: critical
  note: This catalog gives no action. A newer one is reported to ask for a reset, which we could not confirm.

- codes: {78: vGPU failed to start}
  failure_class: host_configuration
  <<: *software
  note: The guest's driver or vGPU type does not fit the host's. A reset will not help.
  steps:
    - {text: Install a guest driver that the host's vGPU release supports.}

- codes: {154: Driver asks for recovery}
  failure_class: reset_required
  <<: *review
  category: driver
  note: The driver changed what it asks of the operator, to a value that is missing here or that we do not know.
  variants:
    withdrawn:
      {severity: info, action: NONE, confidence: 0.9, note: The driver withdrew its earlier request.}
    reset:
      {severity: critical, action: RESET_GPU, drain: true, confidence: 0.85,
       note: The driver asks that all processes on this GPU end and that it be reset.}
    reboot:
      {failure_class: reboot_required, severity: critical, action: REBOOT_NODE, drain: true, confidence: 0.85,
       note: The driver asks for a reboot. It says so for healthy GPUs of the node too.}
    drain-p2p:
      {severity: critical, action: RESET_GPU, drain: true, confidence: 0.7,
       note: The driver asks that traffic between GPUs stop. Reset the GPU if the request then still stands.}
    drain-reset:
      {severity: critical, action: RESET_GPU, drain: true, confidence: 0.85,
       note: "The driver asks that no new work start, and that the GPU be reset once current work has ended."}
    bus-reset:
      {severity: critical, action: RESET_GPU, drain: true, confidence: 0.8,
       note: The driver asks for a reset of this GPU's PCIe bus. An ordinary reset may not be enough.,
       steps: [{text: "In the reset below, write `--gpu-reset bus`. If this platform has no bus reset, reboot."}]}
    imex:
      {failure_class: host_configuration, action: FIX_HOST_SOFTWARE, blame: host_software, confidence: 0.8,
       note: The driver asks that the multi-node IMEX domain be restored.,
       steps: [{text: Check IMEX on every node of the domain., command: systemctl status nvidia-imex}]}

# Bus and power

- codes: {79: GPU has fallen off the bus}
  failure_class: gpu_off_bus
  category: pcie
  severity: critical
  action: REBOOT_NODE
  drain: true
  blame: hardware
  confidence: 0.95
  note: The GPU no longer answers on PCIe. Only a reboot brings it back.
  source: NVIDIA Xid catalog

- codes: {54: Auxiliary power not connected}
  failure_class: power_delivery
  category: power
  severity: critical
  action: DRAIN_NODE
  drain: true
  blame: hardware
  confidence: 0.9
  note: The board is not getting its auxiliary power. Someone must check its seating and cables.
  source: NVIDIA Xid catalog

- codes: {162: Power smoothing re-engaged}
  failure_class: power_smoothing
  <<: *watch
  category: power
  action: NONE
  note: Power smoothing is working again.

- codes: {163: Power smoothing disengaged, 164: Power smoothing nearly worn out, 165: Power smoothing worn out}
  failure_class: power_smoothing
  <<: *watch
  category: power
  note: The circuit that evens out the GPU's power draw is off or wearing out. NVIDIA gives no recovery action.

# Links

- codes: {121: Corrected chip-to-chip link errors}
  failure_class: link_errors
  <<: *wear
  category: nvlink
  note: The link between CPU and GPU corrected many errors. A reset in a service window retrains it.

- codes: {136: NVLink training failed}
  failure_class: nvlink_failure
  <<: &link
    {category: nvlink, severity: critical, action: RESET_GPU, drain: true, blame: hardware, confidence: 0.8,
     source: NVIDIA Xid catalog}
  note: A link did not come up. Reset the GPU, and check the link's signal quality if it fails again.

- codes: {155: NVLink taken down by software}
  failure_class: nvlink_failure
  <<: *link
  blame: host_software
  note: A link was taken down on purpose, or went to sleep. A reset brings it back; find out who asked for it.

- codes: {166: NVLink encryption not ready, 170: NVLink interrupt in confidential mode}
  failure_class: nvlink_failure
  <<: *review
  category: nvlink
  note: This concerns confidential computing, and the catalog gives no action for it.

- codes: {74: NVLink error}
  failure_class: nvlink_failure
  <<: *link
  note: A link failed, at this end or at the far one. It takes a reset to clear.
  variants:
    ignorable:
      {failure_class: link_errors, severity: info, action: MONITOR, drain: false, blame: unknown, confidence: 0.6,
       note: Only bits that NVIDIA says to ignore are set. That decoding is for Hopper; on another GPU the link may need a reset.}
    corrected:
      {failure_class: link_errors, severity: warning, action: MONITOR, drain: false, confidence: 0.6,
       note: The link passed a threshold of corrected errors and can keep running. That decoding is for Hopper.}
    secondary:
      {blame: unknown, confidence: 0.6, note: The bits that are set are side effects of a fault elsewhere. The link takes a reset to clear.}
    fabric:
      {note: The bits that are set ask for a reset of the whole fabric.,
       steps: [{text: "Reset all GPUs and switches together, not this GPU alone.", command: sudo nvidia-smi --gpu-reset}]}
    parity:
      {note: The link had an ECC or parity error. Reset; NVIDIA wants to hear of more than two on one link.}
    mechanical:
      {note: The link's signal is marginal or its hardware is at fault. Reset; check the seating if it returns.}
    unexpected:
      {blame: unknown, confidence: 0.7, note: Bits are set that NVIDIA asks to have reported. The link takes a reset to clear.}

- codes:
    144: NVLink SAW error
    145: NVLink RLW error
    146: NVLink TLW error
    147: NVLink TREX error
    148: NVLink NVLPW error
    149: NVLink NETIR error
    150: NVLink MSE error
  failure_class: nvlink_failure
  <<: *review
  category: nvlink
  note: What this means depends on the status words of its line, and they are missing or unreadable.
  variants:
    corrected:
      {failure_class: link_errors, severity: info, action: NONE, confidence: 0.9,
       note: NVIDIA's table says that this status needs neither recovery nor a closer look.}
    report:
      {failure_class: link_errors, action: MONITOR, confidence: 0.85,
       note: NVIDIA's table asks for no recovery. Report it to the vendor if it keeps happening.}
    signal:
      {failure_class: link_errors, action: MONITOR, blame: hardware, confidence: 0.85,
       note: "The link's bit error rate is high. It can keep running; check its cable, seating and temperature."}
    follow-154:
      {failure_class: link_errors, action: RESTART_JOB, confidence: 0.8,
       note: "The job's traffic was cut off. If an Xid 154 comes with it, follow that; otherwise restart the job."}
    reset:
      {severity: critical, action: RESET_GPU, drain: true, blame: hardware, confidence: 0.9,
       note: NVIDIA's table lists this status as one that needs a reset.}
    down:
      {severity: critical, action: RESET_GPU, drain: true, confidence: 0.9,
       note: "A link went down, often as a side effect of another fault. It takes a reset to bring it back."}
    down-signal:
      {severity: critical, action: RESET_GPU, drain: true, blame: hardware, confidence: 0.9,
       note: "A link went down for poor signal. Reset; check its cable, seating and temperature if it returns."}
    down-software:
      {severity: critical, action: RESET_GPU, drain: true, blame: host_software, confidence: 0.8,
       note: "A link went down at software's request. Reset, and find out who asked for it."}
    down-peer:
      {severity: critical, action: RESET_GPU, drain: true, confidence: 0.9,
       note: "The device at the link's far end took it down. Reset this GPU, and look for the cause over there."}
    down-expected:
      {failure_class: link_errors, action: MONITOR, confidence: 0.8,
       note: A link went down because of a command or the host. NVIDIA's table asks for no recovery.}
    fatal:
      {severity: critical, action: RESET_GPU, drain: true, confidence: 0.6,
       note: "NVIDIA's table has no row for this status, but the driver calls it fatal."}
    nonfatal:
      {failure_class: link_errors, action: MONITOR, confidence: 0.5,
       note: "NVIDIA's table has no row for this status, but the driver calls it non-fatal."}
