# The rules of scripts/demo.sh. weir sits between a client and a server, on a host with an address of its own:
#
#   client 192.0.2.1 --- [wan] 192.0.2.254 [lan] --- 192.0.2.2 server
version: 1

ports:
  - {name: wan, iface: wan}
  - {name: lan, iface: lan}

# This goes to the kernel in XDP, so no rule below can cut the host off.
host:
  - {eth_type: arp, arp_tip: 192.0.2.254}
  - {dst_ip: 192.0.2.254, ip_proto: tcp, dst_port: 22}

# The threshold is low, so that a shell loop can pass it.
detect:
  - {name: server, protect: [192.0.2.2], above: {pps: 500}, mitigate: auto}

stages:
  - {name: auto}

  - name: filter
    type: flower
    ports: [wan]
    rules:
      - {name: telnet, match: {ip_proto: tcp, dst_port: 23}, verdict: drop}
      - {name: ntp-reflection, match: {ip_proto: udp, dst_port: 123, pkt_len: 400-1514}, verdict: drop}
      - {name: bounce, match: {ip_proto: udp, dst_port: 7}, actions: [swap_mac], verdict: tx}
      - {name: ping-this-host, match: {dst_ip: 192.0.2.254, ip_proto: icmp}, verdict: pass}

  - name: bridge
    type: flower
    rules:
      - {name: inward, match: {in_port: wan}, verdict: {forward: lan}}
      - {name: outward, match: {in_port: lan}, verdict: {forward: wan}}
