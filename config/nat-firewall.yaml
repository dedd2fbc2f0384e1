# An office gateway: a stateful firewall that shares one IPv4 address, and routes IPv6 as it is.
#
# The kernel holds the addresses and routes: 10.0.0.1 on eth2, and on eth1 whatever DHCP or you give it. weir follows
# them. Leave the kernel's own forwarding off, so that nothing crosses without weir. For IPv6, set only
# net.ipv6.conf.eth2.forwarding=1: that forwards nothing, but tells the hosts inside that this is a router.
version: 1
ports:
  - {name: wan, iface: eth1}
  - {name: lan, iface: eth2}

# What the kernel gets unasked. The answers to this machine's own connections are `known` below.
host:
  - arp
  - nd
  - {ip_proto: icmpv6, icmp_type: 130} # MLD queries, without which a switch may stop sending it `nd`
  - {in_port: lan, dst_ip: 10.0.0.1} # its services, such as SSH and DNS
  - {in_port: lan, eth_type: ipv4, ip_proto: udp, src_port: [67, 68], dst_port: 67} # its DHCP server
  - {in_port: wan, eth_type: ipv4, ip_proto: udp, src_port: 67, dst_port: 68} # its DHCP client
  - {in_port: wan, dst_ip: "fe80::/10", ip_proto: udp, dst_port: 546} # its DHCPv6 client

conntrack:
  size: 1M
  budget: 250k # for connections that have had no answer; a SYN flood gets no more than this

x-inside: &inside 10.0.0.0/8

sets:
  banned: {} # weirctl set add banned ADDRESS

stages:
  # Before any stage that needs connections, so these drops cost no look-up, and happen in XDP.
  - name: edge
    ports: [wan]
    rules:
      - {name: banned, match: {src_ip: {set: banned}}, verdict: drop}
      - {name: spoofed, match: {src_ip: *inside}, verdict: drop}

  # The public address's port 80 leads to a server inside, for the hosts inside too.
  - name: forwards
    rules:
      - name: web
        match: {ct_state: new, ip_proto: tcp, dst_port: 80}
        actions: [{dnat: {at: wan, ip: 10.0.0.2, port: 8080}}]
        verdict: next

  - name: firewall
    rules:
      - {name: known, match: {ct_state: [established, related]}, actions: [clamp_mss], verdict: route}
      - {name: invalid, match: {ct_state: invalid}, verdict: drop}
      - {name: outward, match: {in_port: lan, src_ip: *inside}, actions: [{snat: masquerade}, clamp_mss], verdict: route}
      - {name: outward6, match: {in_port: lan, eth_type: ipv6}, actions: [clamp_mss], verdict: route}
      - {name: forwarded, match: {ct_state: +dnat}, actions: [clamp_mss], verdict: route}
      - {name: unasked, verdict: drop}

default: drop
