# One of any number of balancers behind a router's ECMP. Every one has this same file, and bird.conf beside it.
#
#   clients --- router --- backends 198.51.100.1 to .3, which answer the clients directly
#               |    |
#             weir  weir      203.0.113.10 and 2001:db8:c::10
version: 1
ports:
  - {name: router, iface: eth1}

host: [arp, nd]

balancer:
  key: replace this with a secret of your own   # the same on every machine: openssl rand -hex 16

sets:
  banned: {}   # weirctl set add banned 192.0.2.0/24 --ttl 1h

services:
  web:
    encap: ipip
    source: 198.51.100.254
    health: {type: http, port: 80, path: /healthz, interval: 1s}
    announce: [203.0.113.10, 2001:db8:c::10]
    backends:
      - {address: 198.51.100.1, weight: 2}
      - {address: 198.51.100.2}
      - {address: 198.51.100.3}

stages:
  - name: edge
    type: flower
    rules:
      - {name: banned, match: {src_ip: {set: banned}}, verdict: drop}
      - name: web
        match: {dst_ip: &vips [203.0.113.10, 2001:db8:c::10], ip_proto: [tcp, udp], dst_port: [http, https]}
        actions: [{balance: web}]
        verdict: tx
      # Path MTU discovery needs these to reach the backend of the flow that they quote.
      - name: icmp
        match: {dst_ip: *vips, ip_proto: [icmp, icmpv6]}
        actions: [{police: {pps: 10k}}, {balance: web}]
        verdict: tx
      - {name: closed, match: {dst_ip: *vips}, verdict: drop}

default: pass   # BGP, ssh, and the answers to health checks
