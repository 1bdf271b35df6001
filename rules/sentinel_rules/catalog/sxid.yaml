# Every SXid that NVIDIA's Fabric Manager guide classifies (NVSwitch on Hopper and earlier). The notes,
# classes, blame and confidence are this project's own. An SXid's address is a switch, not a GPU.

- codes:
    11012: Corrected ECC errors in ingress
    11021: Corrected ECC errors in ingress
    11022: Corrected ECC errors in ingress
    11023: Corrected ECC errors in ingress
    12021: Corrected ECC errors in egress
    12023: Corrected ECC errors in egress
    15008: Corrected ECC errors in route
    15011: Corrected ECC errors in route
    19049: Corrected ECC errors in link layer
    19055: Corrected ECC errors in link layer
    19057: Corrected ECC errors in link layer
    19059: Corrected ECC errors in link layer
    19062: Corrected ECC errors in link layer
    19065: Corrected ECC errors in link layer
    19068: Corrected ECC errors in link layer
    19071: Corrected ECC errors in link layer
    24001: Corrected ECC errors in source tracking
    24002: Corrected ECC errors in source tracking
    24003: Corrected ECC errors in source tracking
  failure_class: switch_notice
  category: nvswitch
  severity: info
  action: NONE
  drain: false
  blame: hardware
  confidence: 0.9
  note: The switch corrected these errors itself. Nothing was lost.
  source: NVIDIA Fabric Manager guide

- codes:
    20001: TX Replay error
    22013: Minion Link DLREQ interrupt
  failure_class: switch_notice
  category: nvswitch
  severity: info
  action: NONE
  drain: false
  blame: unknown
  confidence: 0.9
  note: The switch dealt with this itself. Bursts of it are common while links come up.
  source: NVIDIA Fabric Manager guide

- codes:
    10001: Host priv error
    10002: Host priv timeout
  failure_class: switch_notice
  category: nvswitch
  severity: warning
  action: MONITOR
  drain: false
  blame: unknown
  confidence: 0.7
  note: A register access failed. That is harmless by itself, but a fatal error may follow.
  source: NVIDIA Fabric Manager guide

- codes:
    10004: Host thermal event start
    10005: Host thermal event end
  failure_class: switch_notice
  category: nvswitch
  severity: warning
  action: MONITOR
  drain: false
  blame: environment
  confidence: 0.8
  note: The switch crossed its temperature limit, and may slow its links. Check the cooling.
  source: NVIDIA Fabric Manager guide

- codes:
    20012: Broken/inconsistent connection
  failure_class: switch_notice
  category: nvswitch
  severity: warning
  action: MONITOR
  drain: false
  blame: hardware
  confidence: 0.7
  note: A link is seeing CRC errors. It keeps running; check its connections at the next chance.
  source: NVIDIA Fabric Manager guide

- codes:
    11004: Ingress invalid ACL
    12028: Egress nonposted PRIV error
  failure_class: switch_access
  category: nvswitch
  severity: warning
  action: RESTART_JOB
  drain: false
  blame: unknown
  confidence: 0.7
  note: The switch refused an access. Restart the job or virtual machine that made it; the fabric is intact.
  source: NVIDIA Fabric Manager guide

- codes:
    19084: AN1 Heartbeat Timeout error
  failure_class: switch_port_failure
  category: nvswitch
  severity: warning
  action: RESET_GPU
  drain: false
  blame: unknown
  confidence: 0.6
  note: A link missed its heartbeat, which usually comes with a fatal error. Reset all GPUs and switches together.
  source: NVIDIA Fabric Manager guide

- codes:
    11001: Ingress invalid command
    11009: Ingress invalid VCSet
    11013: Ingress header double-bit error
    11018: Ingress RID double-bit error
    11019: Ingress RLAN double-bit error
    11020: Ingress control parity
    12001: Egress crossbar overflow
    12002: Egress packet route
    12022: Egress input double-bit error
    12024: Egress output double-bit error
    12025: Egress credit overflow
    12026: Egress destination request ID error
    12027: Egress destination response ID error
    12030: Egress control parity error
    12031: Egress credit parity error
    12032: Egress flit type mismatch
    14017: TS ATO timeout
    15001: Route buffer over/underflow
    15006: Route transdone over/underflow
    15009: Route GLT double-bit error
    15010: Route parity
    15012: Route incoming double-bit error
    15013: Route credit parity
    19047: NCISOC HDR double-bit error
    19048: NCISOC DAT double-bit error
    19054: HDR RAM double-bit error
    19056: DAT0 RAM double-bit error
    19058: DAT1 RAM double-bit error
    19060: CREQ RAM HDR double-bit error
    19061: CREQ RAM DAT double-bit error
    19063: Response RAM HDR double-bit error
    19064: Response RAM DAT double-bit error
    19066: COM RAM HDR double-bit error
    19067: COM RAM DAT double-bit error
    19069: RSP1 RAM HDR double-bit error
    19070: RSP1 RAM DAT double-bit error
    20034: LTSSM Fault Up
    22012: Minion Link NA interrupt
    24004: Sourcetrack TCEN0 crumbstore double-bit error
    24005: Sourcetrack TCEN0 TD crumbstore double-bit error
    24006: Sourcetrack TCEN1 crumbstore double-bit error
    24007: Sourcetrack timeout error
  failure_class: switch_port_failure
  category: nvswitch
  severity: critical
  action: RESET_GPU
  drain: true
  blame: hardware
  confidence: 0.8
  note: A switch port failed, which cuts off the GPUs whose traffic crosses it. Reset the GPUs and switches together.
  source: NVIDIA Fabric Manager guide
  variants:
    non-fatal:
      {failure_class: switch_notice, severity: warning, action: MONITOR, drain: false, confidence: 0.6,
       note: "This error can be fatal, but the switch calls this instance non-fatal."}

- codes:
    10003: Host unhandled interrupt
    12020: Egress sequence ID error
    22003: Minion Halt
    22011: Minion exterror
    23001: Crossbar ingress SRC-VC buffer overflow
    23002: Crossbar ingress SRC-VC buffer underflow
    23003: Crossbar egress DST-VC credit overflow
    23004: Crossbar egress DST-VC credit underflow
    23005: Crossbar ingress packet burst error
    23006: Crossbar ingress packet sticky error
    23007: Crossbar possible bubbles at ingress
    23008: Crossbar ingress packet invalid dst error
    23009: Crossbar ingress packet parity error
    23010: Crossbar output ingress SRC-VC buffer overflow
    23011: Crossbar output ingress SRC-VC buffer underflow
    23012: Crossbar output egress DST-VC credit overflow
    23013: Crossbar output egress DST-VC credit underflow
    23014: Crossbar output ingress packet burst error
    23015: Crossbar output ingress packet sticky error
    23016: Crossbar output possible bubbles at ingress
    23017: Crossbar output ingress credit parity error
  failure_class: switch_failure
  category: nvswitch
  severity: critical
  action: REBOOT_NODE
  drain: true
  blame: hardware
  confidence: 0.9
  note: The switch has failed, and the whole fabric with it. Restart the host.
  source: NVIDIA Fabric Manager guide
