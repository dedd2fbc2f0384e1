# Sends a traffic generator's UDP back to it, and leaves all else to the host.
version: 1
ports:
  - {name: test, iface: eth1}
host: [arp, nd]
stages:
  - name: reflect
    type: flower
    rules:
      - {name: discard, match: {ip_proto: udp, dst_port: discard}, verdict: drop}
      - {name: bounce, match: {ip_proto: udp, dst_port: 5000-5999}, actions: [swap_mac], verdict: tx}
default: pass
