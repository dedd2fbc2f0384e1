# A stateful firewall with NAT, between an upstream router and the router of a private network.
#
# The kernel holds the addresses and answers ARP: 192.0.2.254 on eth1, and 10.0.0.1 on eth2. weir asks nobody
# for a MAC address, so those of both next hops are written here.
version: 1
ports:
  - {name: wan, iface: eth1}
  - {name: lan, iface: eth2}

# This machine's own traffic. Its own connections outward go unseen, so their answers must be named here too.
host: [arp, nd, {in_port: lan, dst_ip: 10.0.0.1}]

conntrack:
  size: 1M
  budget: 250k # for connections that have had no answer; a SYN flood gets no more than this

x-public: &public 192.0.2.254
x-inside: &inside 10.0.0.0/8
x-to-wan: &to-wan {set: {src_mac: "02:00:00:00:00:fe", dst_mac: "02:00:00:00:00:01"}}
x-to-lan: &to-lan {set: {src_mac: "02:00:00:00:01:fe", dst_mac: "02:00:00:00:00:02"}}

sets:
  banned: {} # weirctl set add banned ADDRESS

stages:
  # Before any stage that needs connections, so these drops cost no look-up, and happen in XDP.
  - name: edge
    ports: [wan]
    rules:
      - {name: banned, match: {src_ip: {set: banned}}, verdict: drop}
      - {name: spoofed, match: {src_ip: [*inside, *public]}, verdict: drop}

  - name: firewall
    rules:
      - {name: known, match: {ct_state: [established, related]}, verdict: next}
      - {name: invalid, match: {ct_state: invalid}, verdict: drop}
      - {name: outward, match: {in_port: lan, src_ip: *inside}, actions: [{snat: *public}], verdict: next}
      - name: web
        match: {in_port: wan, dst_ip: *public, ip_proto: tcp, dst_port: 80}
        actions: [{dnat: {ip: 10.0.0.2, port: 8080}}]
        verdict: next
      - {name: unasked, verdict: drop}

  # Destinations are the real ones by now.
  - name: route
    rules:
      - {name: in, match: {dst_ip: *inside}, actions: [dec_ttl, *to-lan], verdict: {forward: lan}}
      - {name: out, match: {in_port: lan}, actions: [dec_ttl, *to-wan], verdict: {forward: wan}}

default: drop
