# A stateful firewall for one web server. Replace the interface, and the network that may use ssh.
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
  fail2ban: {}  # for its action `weir`

stages:
  - name: junk
    type: flower
    rules:
      - {name: banned, match: {src_ip: [{set: banned}, {set: fail2ban}]}, verdict: drop}

  # A rule added here is counted and not obeyed: weirctl add trial RULE
  - name: trial
    type: flower
    mode: monitor

  # For rules with `police`, under attack. There is no limit on SYNs: a flood would use it up and lock real
  # clients out. The kernel's SYN cookies tell the two apart.
  - name: limits
    type: flower

  - name: services
    type: flower
    rules:
      # These come first, since a ping that has been answered is established.
      - {name: ping, match: {ip_proto: icmp, icmp_type: echo-request}, actions: [{police: {pps: 1k}}], verdict: pass}
      - {name: ping6, match: {ip_proto: icmpv6, icmp_type: echo-request}, actions: [{police: {pps: 1k}}], verdict: pass}
      # Answers to what this host has sent, and errors about it.
      - {name: known, match: {ct_state: [established, related]}, verdict: pass}
      - {name: invalid, match: {ct_state: invalid}, verdict: drop}
      - {name: web, match: {ip_proto: tcp, dst_port: [http, https]}, verdict: pass}
      - {name: reflected, match: {ip_proto: udp, src_port: [0-1023, ssdp, memcached], dst_port: https}, verdict: drop}
      - {name: quic, match: {ip_proto: udp, dst_port: https}, verdict: pass}
      # These answer multicasts and broadcasts, which make no connection.
      - {name: dhcp, match: {ip_proto: udp, src_port: bootps, dst_port: bootpc}, verdict: pass}
      - {name: dhcp6, match: {src_ip: "fe80::/10", ip_proto: udp, dst_port: dhcpv6-client}, verdict: pass}
      - {name: mld-query, match: {src_ip: "fe80::/10", ip_proto: icmpv6, icmp_type: 130}, verdict: pass}

default: drop
