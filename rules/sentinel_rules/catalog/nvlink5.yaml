# Decodes Xids 144 to 150 (NVLink on Blackwell), after the decode table of NVIDIA's Xid catalog.
#
# The line's first word names a unit: in its low 10 bits before driver R575 (`old`), and in its low 7 bits
# since (`new`). No word fits both layouts, so the driver's version is not needed. Bits 25:20 give the
# reason why a link went down, and are otherwise zero. The second word is the status.
# The keys under `status` and `reason` are variants in xid.yaml. A status under `promoted` needs a reset
# when the bit just above the unit is set.

- unit: SAW_MVB
  xid: 144
  old: 0x21
  new: 0x1
  status:
    report: [0x1, 0x8]
    reset: [0x2, 0x10]
    corrected: [0x4, 0x20]

- unit: RLW_CTRL
  xid: 145
  old: 0x62
  new: 0x3
  status:
    report: [0x80000000]

- unit: RLW_REMAP
  xid: 145
  old: 0x82
  new: 0x4
  status:
    follow-154: [0x1, 0x2, 0x4, 0x8, 0x10, 0x20]
    reset: [0x40, 0x80]
    corrected: [0x100, 0x200]
    report: [0x80000000]

- unit: RLW_RSPCOL
  xid: 145
  old: 0xa2
  new: 0x5
  status:
    corrected: [0x1]
    reset: [0x2]
    report: [0x80000000]

- unit: RLW_RXPIPE
  xid: 145
  old: 0xc2
  new: 0x6
  status:
    report: [0x1, 0x2, 0x4, 0x8, 0x80000000]
  promoted: [0x1, 0x2, 0x4]

- unit: RLW_SRC_TRACK
  xid: 145
  old: 0xe2
  new: 0x7
  status:
    reset: [0x1, 0x10, 0x20]
    corrected: [0x2]
    follow-154: [0x4, 0x8]
    report: [0x80000000]

- unit: RLW_TAGSTATE
  xid: 145
  old: 0x102
  new: 0x8
  status:
    corrected: [0x1, 0x10000]
    reset: [0x2, 0x20000, 0x100000]
    report: [0x80000000]

- unit: TLW_CTRL
  xid: 146
  old: 0x123
  new: 0x9
  status:
    corrected: [0x1]
    report: [0x2, 0x80000000]
    reset: [0x4]

- unit: TLW_RX_PIPE0
  xid: 146
  old: 0x143
  new: 0xa
  status:
    corrected: [0x1]
    report: [0x2, 0x80000000]
    reset: [0x4]

- unit: TLW_RX_PIPE1
  xid: 146
  old: 0x143
  new: 0xb
  status:
    corrected: [0x1]
    report: [0x2, 0x80000000]
    reset: [0x4]

- unit: TLW_TX_PIPE0
  xid: 146
  old: 0x163
  new: 0xc
  status:
    corrected: [0x1]
    report: [0x2, 0x80000000]
    reset: [0x4]

- unit: TLW_TX_PIPE1
  xid: 146
  old: 0x163
  new: 0xd
  status:
    corrected: [0x1]
    report: [0x2, 0x80000000]
    reset: [0x4]

- unit: TREX
  xid: 147
  old: 0x184
  new: 0xe
  status:
    report: [0x1, 0x80000000]

- unit: NVLPW
  xid: 148
  old: 0x5
  new: 0xf
  status:
    report: [0x80000000]

- unit: NETIR_INT
  xid: 149
  old: 0x6
  new: 0x18
  reason:
    down: [0]

- unit: NETIR_LINK_DOWN
  xid: 149
  old: 0x1c6
  new: 0x11
  reason:
    down: [0, 1]
    down-signal: [2, 4, 10, 42, 43]
    down-software: [15, 16, 17, 18, 22]
    down-peer: [21, 32, 33, 34, 35, 36, 37]
    down-expected: [38, 40]

- unit: NETIR_BER_EVENT
  xid: 149
  old: 0x226
  new: 0x13
  status:
    signal: [0x0, 0x1, 0x2, 0x3]

- unit: NETIR_MFDE_EVENT
  xid: 149
  old: 0x246
  new: 0x14
  status:
    reset: [0x1, 0x4, 0x5, 0x7]
    corrected: [0x3]

- unit: MSE
  xid: 150
  old: 0x0
  new: 0x0
  status:
    reset: [0x0, 0xffffffff]
