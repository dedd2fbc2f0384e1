# A filter in a cable: frames cross between two interfaces, which need no address.
version: 1
ports:
  - {name: wan, iface: eth1}
  - {name: lan, iface: eth2}

x-inside: &inside [203.0.113.0/24, 2001:db8:1::/48]
x-private: &private [10.0.0.0/8, 172.16.0.0/12, 192.168.0.0/16, fc00::/7]

stages:
  - name: inbound
    type: flower
    ports: [wan]
    rules:
      - {name: spoofed, match: {src_ip: [*inside, *private]}, verdict: drop}
      - {name: file-sharing, match: {dst_port: [137-139, microsoft-ds, nfs]}, verdict: drop}
      - {name: in, verdict: {forward: lan}}

  - name: outbound
    type: flower
    ports: [lan]
    rules:
      - {name: leaked, match: {src_ip: *private}, verdict: drop}
      - {name: out, verdict: {forward: wan}}

default: drop
