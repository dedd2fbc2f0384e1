version: 1
ports:
  - {name: wan, device: net_null0}
  - {name: lan, device: net_null1}
sets:
  bad: {}  # changed at run time; see `weirctl set list`
  feed: {}  # changed at run time; see `weirctl set list`
services:
  web:
    encap: ipip
    source: 192.0.2.9
    backends:
      - {address: 198.51.100.1, weight: 9}
      - {address: 198.51.100.2, drain: true}
      - {address: 198.51.100.4, weight: 5}
stages:
  - name: edge
    type: flower
    rules:
      - {name: slow, priority: 5, match: {ip_proto: icmp}, actions: [{police: {pps: 100}}, {sample: 10}], verdict: pass}  # run time
      - {name: ntp, priority: 100, match: {dst_port: 123}, verdict: {goto: sig}}  # run time
      - {name: flood, priority: 100, match: {src_ip: [192.0.2.0/25, 203.0.113.9], ip_proto: udp, dst_port: 1000-2000}, verdict: drop}  # run time
      - {name: timed, priority: 100, match: {src_ip: "2001:db8::/32"}, verdict: drop}  # run time, expires
      - {name: rule-bbc5c775273a1930, priority: 100, match: {src_ip: {set: bad}}, verdict: drop}  # run time
      - {name: out, priority: 100, match: {in_port: lan}, actions: [{snat: 192.0.2.200}, dec_ttl, {push_vlan: 7}], verdict: {forward: wan}}  # run time
      - {name: vip2, priority: 100, match: {dst_ip: 192.0.2.81}, actions: [{balance: web}], verdict: tx}  # run time
      - {name: known, match: {ct_state: established}, verdict: pass}
      - {name: vip, match: {dst_ip: 192.0.2.80}, actions: [{balance: web}], verdict: tx}
  - name: raw
    type: u32
    rules:
      - {name: ttl, priority: 100, match: [{at: 8, size: 1, value: 0x01}], verdict: drop}  # run time
  - name: sig
    type: bpf
    rules:
      - {name: "é \"x\"", priority: 100, filter: "udp port 7", verdict: drop}  # run time
      - {name: quota, priority: 100, object: "/proc/self/cwd/quota.o", maps: {allowance: {192.0.2.1: 1500}}, verdict: drop}  # run time
default: drop
