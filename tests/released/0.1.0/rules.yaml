version: 1
ports: [{name: wan, device: net_null0}, {name: lan, device: net_null1}]
sets: {bad: {}, feed: {}}
services:
  web: {encap: ipip, source: 192.0.2.9, backends: [198.51.100.1, 198.51.100.2, 198.51.100.3]}
stages:
  - name: edge
    rules:
      - {name: dns, match: {ip_proto: udp, dst_port: 53}, verdict: drop}
      - {name: ntp, match: {ip_proto: udp, dst_port: 123}, verdict: drop}
      - {name: known, match: {ct_state: established}, verdict: pass}
      - {name: vip, match: {dst_ip: 192.0.2.80}, actions: [{balance: web}], verdict: tx}
  - {name: raw, type: u32}
  - {name: sig, type: bpf}
default: drop
