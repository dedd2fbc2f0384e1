# Protects one web server. Replace the interface, and the network that may use ssh.
version: 1
ports:
  - {name: wan, iface: eth0}

# This goes to the kernel in XDP, before any stage, so no rule below can lock you out.
host:
  - arp
  - nd
  - {ip_proto: tcp, dst_port: ssh, src_ip: 198.51.100.0/24}

sets:
  banned: {}  # weirctl set add banned 192.0.2.0/24 --ttl 1h

stages:
  - name: junk
    type: flower
    rules:
      - {name: banned, match: {src_ip: {set: banned}}, verdict: drop}
      - {name: no-flags, match: {tcp_flags: none}, verdict: drop}
      - {name: syn-fin, match: {tcp_flags: +syn+fin}, verdict: drop}
      - {name: reflected, match: {ip_proto: udp, src_port: [chargen, ssdp, memcached]}, verdict: drop}
      - {name: big-ntp, match: {ip_proto: udp, src_port: ntp, pkt_len: 200-65535}, verdict: drop}

  # A rule added here is counted and not obeyed: weirctl add trial RULE
  - name: trial
    type: flower
    mode: monitor

  # Each source's own limit comes first, so that one sender cannot use up what all of them share.
  - name: limits
    type: flower
    rules:
      - name: syn
        match: {tcp_flags: +syn-ack}
        actions: [{police: {pps: 100, burst: 200, per: prefix, ipv4_prefix: 32, ipv6_prefix: 64}}, {police: {pps: 50k}}]
        verdict: next
      - {name: ping, match: {ip_proto: icmp, icmp_type: echo-request}, actions: [{police: {pps: 1k}}], verdict: next}
      - {name: ping6, match: {ip_proto: icmpv6, icmp_type: echo-request}, actions: [{police: {pps: 1k}}], verdict: next}

  - name: services
    type: flower
    rules:
      - {name: web, match: {ip_proto: [tcp, udp], dst_port: [http, https]}, verdict: pass}
      - {name: icmp, match: {ip_proto: [icmp, icmpv6]}, verdict: pass}
      - {name: dhcp, match: {ip_proto: udp, dst_port: [bootpc, dhcpv6-client]}, verdict: pass}
      # weir does not see what this host sends, so the replies go by their ports and flags.
      - {name: tcp-replies, match: {dst_port: 32768-60999, tcp_flags: [+ack, +rst]}, verdict: pass}
      - {name: udp-replies, match: {ip_proto: udp, src_port: [dns, ntp]}, actions: [{police: {bps: 10M}}], verdict: pass}
      # Later fragments have no ports. The kernel discards those whose first fragment was dropped.
      - {name: fragments, match: {ip_flags: frag/nofirstfrag}, actions: [{police: {bps: 10M}}], verdict: pass}

default: drop
