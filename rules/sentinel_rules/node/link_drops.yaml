# The live agent counts the drops of the ports that carry jobs in sysfs. A log does not say which those are,
# so none of these drains. A port drops once or twice as it is set up, which is no fault.
failure_class: link_drops
part: network

rules:
  - id: link-dropped
    name: A network link went down several times
    line:
      keyword: [": Link down", "Link is Down", "Link is down"]
      pattern: '\A\w+:? (?:[[:xdigit:]:]+\.\d:? )?(?P<device>[\w.-]+):? (?:\w+: \w+ )?(?:NIC )?Link (?:down$|is [Dd]own)'
      repeats: 3
      saved_only: true
    action: MONITOR
    drain: false
    blame: unknown
    confidence: 0.6
    reason: The link dropped three times or more within a day. A switch's restart or a change of settings can do that too.
    source: Linux network drivers; the count is this project's
    examples:
      - given:
          - "[100.000000] mlx5_core 0000:9b:00.0 ens7np0: Link down"
          - "[200.000000] mlx5_core 0000:9b:00.0 ens7np0: Link down"
          - "[300.000000] mlx5_core 0000:9b:00.0 ens7np0: Link down"
      - decides: false
        given:
          - "[100.000000] mlx5_core 0000:9b:00.0 ens7np0: Link down"
          - "[200.000000] mlx5_core 0000:9b:00.0 ens7np0: Link down"

  - id: ib-carrier-lost
    name: An InfiniBand link went down several times
    line:
      keyword: ": Lost carrier"
      pattern: '\A(?P<device>ib[\w.]+): Lost carrier'
      repeats: 3
      writer: systemd
    action: MONITOR
    drain: false
    blame: unknown
    confidence: 0.6
    reason: The link dropped three times or more within a day. A switch's restart or a change of settings can do that too.
    source: systemd-networkd; the count is this project's
    examples:
      - given:
          - "Mar 03 08:01:10 example systemd-networkd[870]: ibp24s0: Lost carrier"
          - "Mar 03 08:02:10 example systemd-networkd[870]: ibp24s0: Lost carrier"
          - "Mar 03 08:03:10 example systemd-networkd[870]: ibp24s0: Lost carrier"

  - id: link-flapping
    signals: [link-dropped, ib-carrier-lost]
    when:
      count: {at_least: 5}
    action: NEEDS_HUMAN_REVIEW
    drain: false
    blame: hardware
    confidence: 0.7
    reason: The link keeps dropping and coming back. If jobs use it, each drop can end one, so drain the node.
    source: Azure NHC's limit of 5 drops
    steps:
      - text: Read the link's state and its drops. Then check its cable, transceiver and switch port.
        command: ip -s -s link show {device}
    examples:
      - given:
          - "[100.000000] ice 0000:4b:00.0 ens1f0: NIC Link is Down"
          - "[200.000000] ice 0000:4b:00.0 ens1f0: NIC Link is Down"
          - "[300.000000] ice 0000:4b:00.0 ens1f0: NIC Link is Down"
          - "[400.000000] ice 0000:4b:00.0 ens1f0: NIC Link is Down"
          - "[500.000000] ice 0000:4b:00.0 ens1f0: NIC Link is Down"
