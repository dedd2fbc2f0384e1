# A scrubber on one port. The router diverts traffic to it untagged, and takes what is clean back in VLAN 200:
#
#   internet --- router --- customers (203.0.113.0/24, 2001:db8:c::/48)
#                 |  ^ VLAN 200
#                 v  |
#                 weir 198.51.100.2
#
# docs/guides/scrubber.md has the router's side, with bird-router.conf and bird-scrubber.conf.
version: 1
ports:
  - {name: router, iface: eth1}

host: [arp, nd]

# While weir is down this ends the BGP session, and the router takes the traffic back. `weir cleanup` opens the port.
on_exit: closed

# Finds floods, and keeps rules for them in the stage `auto`. Set `above` over your busiest /24 or /48.
detect:
  - name: customers
    protect: [203.0.113.0/24, "2001:db8:c::/48"]
    above: {pps: 50k, bps: 2G}
    mitigate: auto
    # notify: [/usr/local/bin/page]

sets:
  banned: {}     # weirctl set add banned 192.0.2.0/24 --ttl 1h
  attacked: {}   # for a flood that has no signature: weirctl set add attacked 203.0.113.99 --ttl 1h
  attacking: {}  # scripts/fastnetmon-notify.sh can fill this and `attacked`

# For the stage `connections`. weir sees no answers, so every connection stays unconfirmed and `tcp_opening`.
conntrack: {commit: explicit, tcp_pickup: false, size: 1M, budget: 1M, timeouts: {tcp_opening: 10m}}

stages:
  - name: junk
    type: flower
    rules:
      - {name: bgp-in, match: {src_ip: 198.51.100.1, dst_ip: 198.51.100.2, ip_proto: tcp, dst_port: bgp}, verdict: pass}
      - {name: bgp-out, match: {src_ip: 198.51.100.1, dst_ip: 198.51.100.2, ip_proto: tcp, src_port: bgp}, verdict: pass}
      - {name: looped, match: {vlan_id: 200}, verdict: drop}
      - {name: banned, match: {src_ip: [{set: banned}, {set: attacking}]}, verdict: drop}
      - {name: bad-flags, match: {tcp_flags: [none, +syn+fin]}, verdict: drop}

  # Leave it empty. With `mode: monitor`, the detector's rules are only counted.
  - {name: auto}

  # An address with a stage of its own can be tuned, and its counters read, without touching the others.
  - name: divert
    type: flower
    rules:
      - {name: web, match: {dst_ip: [203.0.113.10, 2001:db8:c::10]}, verdict: {goto: web}}
      - {name: dns, match: {dst_ip: 203.0.113.53}, verdict: {goto: dns}}
      - {name: attacked, match: {dst_ip: {set: attacked}}, verdict: {goto: attacked}}
      - {name: customers, match: {dst_ip: [203.0.113.0/24, 2001:db8:c::/48]}, verdict: {goto: clean}}
      - {name: strangers, verdict: drop}

  # Each of these ends in a rule for all packets, or the rest would go on into the next address's stage.
  - name: web
    type: flower
    rules:
      - name: syn
        match: {dst_port: [http, https], tcp_flags: +syn-ack}
        actions: [{challenge_syn: {above: 2k}}, {police: {pps: 200, burst: 400, per: prefix}}, {police: {pps: 100k}}]
        verdict: {goto: connections}
      - {name: web, match: {ip_proto: [tcp, udp], dst_port: [http, https]}, verdict: {goto: connections}}
      - name: reflected
        match: &reflected {ip_proto: udp, src_port: [chargen, ntp, snmp, ldap, ssdp, memcached], pkt_len: 200-65535}
        verdict: drop
      # To the server's own requests. Each kind has its own limit, so that a flood of one spares the others.
      - {name: accepts, match: {dst_port: 32768-65535, tcp_flags: +syn+ack}, actions: [{police: {pps: 10k}}], verdict: {goto: clean}}
      - {name: tcp-answers, match: {dst_port: 32768-65535, tcp_flags: [+ack, +rst]}, actions: [{police: {bps: 100M}}], verdict: {goto: clean}}
      - {name: udp-answers, match: {ip_proto: udp, src_port: [dns, ntp], dst_port: 32768-65535}, actions: [{police: {bps: 10M}}], verdict: {goto: clean}}
      - {name: icmp, match: {ip_proto: [icmp, icmpv6]}, actions: [{police: {pps: 1k}}], verdict: {goto: clean}}
      - {name: rest, actions: [{sample: 1000}], verdict: drop}

  - name: dns
    type: flower
    rules:
      - name: queries
        match: {ip_proto: [tcp, udp], dst_port: dns}
        actions: [{police: {pps: 500, per: source}}, {police: {pps: 100k}}]
        verdict: {goto: clean}
      - {name: reflected, match: *reflected, verdict: drop}
      - {name: accepts, match: {dst_port: 1024-65535, tcp_flags: +syn+ack}, actions: [{police: {pps: 10k}}], verdict: {goto: clean}}
      - {name: tcp-answers, match: {dst_port: 1024-65535, tcp_flags: [+ack, +rst]}, actions: [{police: {bps: 100M}}], verdict: {goto: clean}}
      - {name: udp-answers, match: {ip_proto: udp, src_port: [dns, ntp], dst_port: 1024-65535}, actions: [{police: {bps: 100M}}], verdict: {goto: clean}}
      - {name: icmp, match: {ip_proto: icmp}, actions: [{police: {pps: 1k}}], verdict: {goto: clean}}
      - {name: rest, actions: [{sample: 1000}], verdict: drop}

  # For addresses whose services are not known. They share these limits.
  - name: attacked
    type: flower
    rules:
      - {name: reflected, match: *reflected, actions: [{sample: 1000}], verdict: drop}
      - name: syn
        match: {tcp_flags: +syn-ack}
        actions: [{challenge_syn: {above: 2k}}, {police: {pps: 200, burst: 400, per: prefix, ipv4_prefix: 32}}]
        verdict: {goto: clean}
      - {name: fragments, match: {ip_flags: frag}, actions: [{police: {bps: 10M}}], verdict: {goto: clean}}
      - {name: udp, match: {ip_proto: udp}, actions: [{police: {bps: 100M}}], verdict: {goto: clean}}
      - {name: rest, verdict: {goto: clean}}

  # Against ACK and RST floods: segments that follow no SYN share a limit with those to the same address.
  - name: connections
    type: flower
    rules:
      - {name: opening, match: {tcp_flags: +syn-ack}, actions: [ct_commit], verdict: next}
      - {name: stray, match: {ip_proto: tcp, ct_state: invalid}, actions: [{police: {pps: 10k, per: destination}}], verdict: next}

  - name: clean
    type: flower
    rules:
      - {name: back, actions: [{push_vlan: 200}, swap_mac], verdict: tx}

default: drop
