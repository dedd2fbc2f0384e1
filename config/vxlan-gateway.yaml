# A VXLAN gateway: VLANs 10 and 20 on `lan` are carried as VNIs 10010 and 10020 to a peer behind `wan`.
# wan has the address 192.0.2.1, and an MTU 50 bytes above that of lan.
version: 1
ports:
  - {name: wan, iface: eth1}
  - {name: lan, iface: eth2}

# The kernel answers for wan's address.
host:
  - {in_port: wan, eth_type: arp}
  - {in_port: wan, ip_proto: tcp, dst_port: ssh}

x-peer: &peer {src_ip: 192.0.2.1, dst_ip: 192.0.2.2}

stages:
  - name: wrap
    ports: [lan]
    rules:
      - {name: blue, match: {vlan_id: 10}, actions: [pop_vlan, {push_vxlan: {<<: *peer, vni: 10010}}], verdict: route}
      - {name: green, match: {vlan_id: 20}, actions: [pop_vlan, {push_vxlan: {<<: *peer, vni: 10020}}], verdict: route}
      - {name: other-vlans, verdict: drop}

  - name: unwrap
    rules:
      - name: from-peer
        match: {src_ip: 192.0.2.2, dst_ip: 192.0.2.1, ip_proto: udp, dst_port: vxlan}
        actions: [pop_tunnel]
        verdict: next
      - {name: for-this-host, verdict: pass}

  - name: segments
    rules:
      - {name: blue, match: {enc_key_id: 10010}, actions: [{push_vlan: 10}], verdict: {forward: lan}}
      - {name: green, match: {enc_key_id: 10020}, actions: [{push_vlan: 20}], verdict: {forward: lan}}

default: drop
