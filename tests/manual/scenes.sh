# shellcheck shell=bash
# shellcheck disable=SC2034,SC2154,SC2317  # rig.sh and the examples share these variables and functions
# What each page takes for granted. scene_PAGE runs first, before_PAGE ahead of each command, with its text,
# and after_PAGE last. A variable in capitals is the value of that word in a synopsis.

DURATION=100ms N=1 RULES=acl1_1k CAPTURE=sample.pcap
FILE=rules.yaml SOCKET=/run/weir/control.sock DIR=out OUT=trace

one_port() { printf 'ports: [{name: wan, iface: %s}]\nidle: sleep\n' "${1:-eth0}"; }

install_for_developers() {
  local part
  for part in lib/sdk lib/client; do cmake --install "$build/$part" --prefix /usr/local; done
}

# The guides. The reader saves two files, and stops weir with Ctrl-C before cleaning up.

guide() {
  needs busybox curl
  take 'ip link add lab0' >lab.sh
  take 'iface: lab0' >rules.yaml
}
before_guide() { if [[ $1 == *kill* && $1 != *web2* ]]; then stop; fi; }
after_guide() { [[ -z $(ip netns list) ]]; }

scene_server() {
  guide
  # The history's times, source ports and counts vary, and with them the order of its rows.
  blurred() { sed -E 's/[0-9:T-]+Z/TIME/g; s/\.7:[0-9]+/.7/; s/  +[0-9]+$//; s/ +/ /g' | sort -u; }
}
before_server() {
  before_guide "$1"
  if [[ $1 == *'weirctl drops'* ]]; then await 'banned' weirctl drops; fi
}
after_server() { after_guide; }

scene_scrubber() {
  needs perl
  guide
  take IO::Socket >flood.pl
  blur='/still learning/d; s/since .*//; s/[0-9.]+[kM]? (pps|bps|packets)/\1/g'
}
before_scrubber() {
  before_guide "$1"
  if [[ $1 == *'weirctl attacks' ]]; then await 'in stage auto +drop' weirctl attacks; fi
}
after_scrubber() {
  after_guide
  needs bird
  bird -p -c config/bird-router.conf
  bird -p -c config/bird-scrubber.conf
}

scene_gateway() { guide; }
before_gateway() {
  before_guide "$1"
  if [[ $1 == *'weirctl explain'* ]]; then await no_route weirctl explain in_port=lan dst_ip=203.0.113.10 ip_proto=udp; fi
}
after_gateway() { after_guide; }

scene_load_balancer() {
  guide
  blur='s/%( +[0-9]+){3}$/%/; s/ +/ /g'
  # A backend's child for a health check may have ended by then. This still fails if no process is left.
  # shellcheck disable=SC2317
  kill() { builtin kill "$@" 2>/dev/null; }
}
before_load_balancer() {
  before_guide "$1"
  case $1 in
    'ask()'*) await ' up .* up ' weirctl service list web ;;
    *'service list'*) await ' down ' weirctl service list web ;;
  esac
}
after_load_balancer() { after_guide; }

# The reference.

scene_balancer() {
  needs busybox
  interfaces eth1
  ip address add 198.51.100.254/24 dev eth1
  ip netns add backends
  ip link set eth1-p netns backends
  for host in 1 2 3 100; do ip -n backends address add "198.51.100.$host/24" dev eth1-p; done
  ip -n backends link set eth1-p up
  ip netns exec backends ethtool -K eth1-p tx off
  touch healthz
  ip netns exec backends busybox httpd -h "$PWD"
  take 'services:' | sed 's/^balancer: {/&linger: 1ms, /; s/health: {/&interval: 30s, timeout: 30s, /' >rules.yaml
  serve rules.yaml
}
before_balancer() {
  if [[ $1 == 'ip address add'* ]]; then  # from here on, this host is a backend
    stop
    ip route add default via 198.51.100.100
  fi
}

scene_bpf() {
  install_for_developers
  interfaces enp1s0f0
  take WEIR_HASH_MAP >quota.c
}
before_bpf() {
  if [[ $1 == weirctl* && -z $daemon ]]; then
    take 'object: quota.o' >rules.yaml
    serve rules.yaml
  fi
}

scene_conntrack() {
  interfaces eth0 eth1
  { echo 'ports: [{name: wan, iface: eth0}, {name: lan, iface: eth1}]' && take 'name: firewall'; } >rules.yaml
  serve rules.yaml
}

scene_flowspec() {
  interfaces eth0
  take 'the routes go here' >rules.yaml
  serve rules.yaml
}

scene_control() {
  needs tcpdump
  interfaces eth0
  { one_port && cat; } >rules.yaml <<'END'
stages:
  - {name: edge, rules: [{name: r7, match: {dst_port: 7}, verdict: drop}, {name: ntp, match: {src_port: ntp}, verdict: drop}]}
END
  take '"op":"add"' >changes.jsonl
  serve rules.yaml
}
before_control() {
  case $1 in
    'weirctl batch FILE'*) FILE=changes.jsonl ;;
    'weirctl apply FILE'*) FILE=rules.yaml ;;
  esac
}

scene_xdp() {
  interfaces eth0
  PEER=eth0-p
}

scene_install() {
  interfaces eth0
  cmake --install "$build" --prefix /usr
}
after_install() {
  local line
  line=$(take yaml-language-server)
  [[ -f ${line#*=} ]]
}

scene_cards() {
  interfaces enp1s0f0
  one_port enp1s0f0 >rules.yaml
  GATEWAY=192.0.2.1 MAC=02:00:00:00:00:01 PEER=enp1s0f0-p
}

scene_monitoring() {
  interfaces eth0
  { one_port && cat; } >rules.yaml <<'END'
sets: {banned: {}}
services: {web: {source: 198.51.100.254, backends: [198.51.100.1]}}
detect: [{name: all, protect: 192.0.2.0/24, above: {pps: 20k}}]
stages: [{name: edge}]
END
  # tests/control/detect_test.cpp has the series that exist only in an attack.
  grep -oE 'weir_\w+' config/prometheus-alerts.yml | grep -v weir_attack_ | sort -u >alerts
  serve rules.yaml
}
after_monitoring() {
  # The metrics that the alerts name are there.
  serve rules.yaml --state state
  weirctl metrics | grep -oE '^weir_\w+' | sort -u | comm -13 - alerts | diff /dev/null - >&2

  # The first lines of the log, but for their numbers.
  weirctl add edge '{name: flood, verdict: drop}' --ttl 30m
  weirctl set add banned 192.0.2.1 192.0.2.9 --ttl 1h
  stop
  diff <(take 'weir: change:' | sed -n 1,2p | tr -d 0-9) <(grep change: "$scratch/weir.log" | tr -d 0-9) >&2
}

scene_offline() {
  FILE=config/host.yaml NAME=wan
  blur='s/(flower +[0-9]+) +[0-9]+$/\1/' # the bound depends on the processor
}
after_offline() {
  cat >rules.yaml <<'END'
ports: [{name: wan, iface: eth0}, {name: lan, iface: eth1}]
host: [arp]
stages: [{name: edge, rules: [{name: web, match: {dst_port: 80}, verdict: {forward: lan}}]}]
END
  weir replay rules.yaml sample.pcap --trace trace.jsonl
  take '{"packet":1,' | diff - trace.jsonl >&2
}

# The bridge's ports are dummies, which are on no link.
scene_ovs() {
  needs ovs-vswitchd
  export OVS_RUNDIR=$PWD OVS_DBDIR=$PWD OVS_LOGDIR=$PWD OVS_SYSCONFDIR=$PWD
  ovsdb-tool create
  ovsdb-server --remote=punix:db.sock --detach --no-chdir
  ovs-vsctl --no-wait init
  ovs-vswitchd --enable-dummy --disable-system --disable-system-route --detach --no-chdir
  ovs-vsctl add-br br0 -- set bridge br0 datapath_type=dummy fail_mode=secure \
    -- add-port br0 wan -- set interface wan type=dummy ofport_request=1 \
    -- add-port br0 lan -- set interface lan type=dummy ofport_request=2
  take cookie= | grep -o 'table=.*' | sed 's/n_packets=0, n_bytes=0, //' | ovs-ofctl -O OpenFlow11 add-flows br0 -
  FILE=br0.txt
  take cookie= >br0.txt
}
after_ovs() {
  grep -q 'dst_port: 80' rules.yaml
  { take tunnel=vx0 && echo 'in_port=1 actions=set_field:5->tun_id,output:vx0'; } >tunnel.txt
  weir import ovs tunnel.txt | grep push_vxlan
}

scene_plugins() {
  install_for_developers
  cp "$checkout"/examples/search_plugin/* .
  take weir_plugin_entry >jumbo.c
}
after_plugins() {
  for plugin in libsearch.so 'plugin: jumbo.so'; do
    take "$plugin" >rules.yaml
    weir replay rules.yaml sample.pcap
  done
}

scene_ports() {
  interfaces eth0
  one_port >rules.yaml
  PORT=9464 LIST=0
}
before_ports() {
  if [[ $1 == *net_pcap0* ]]; then
    cp sample.pcap in.pcap
    echo 'ports: [{name: lab, device: net_pcap0}]' >rules.yaml
  fi
}

scene_protocol() {
  needs perl
  ln -s "$build" build
}
after_protocol() {
  local hex
  interfaces eth0
  { one_port && echo 'stages: [{name: edge}]'; } >rules.yaml
  serve rules.yaml

  # The request's bytes get the reply's, as far as the policy version.
  hex=$(take '57 01 01 00' | grep -oE '^( *[0-9a-f]{2}\b)+' | tr -d ' \n')
  perl -MIO::Socket::UNIX -e '$s = IO::Socket::UNIX->new(shift) or die; print $s pack("H*", shift);
    read $s, $reply, 13; exit(unpack("H*", $reply) ne shift)' "$SOCKET" "${hex:0:86}" "${hex:86:26}"

  { echo 'cmake_minimum_required(VERSION 3.25)' && echo 'project(example CXX)' &&
    echo 'add_executable(my_controller main.cpp)' && take find_package; } >CMakeLists.txt
  take 'Client client;' | sed 's/^Match match;/int main() { &/; $a }' >main.cpp
  cmake -S . -B example
  cmake --build example
  example/my_controller
  weirctl del edge a flood ssh
}

scene_sets() {
  interfaces eth0
  mkdir feeds
  echo 192.0.2.0/24 | tee feeds/drop.txt >new.txt
  take '# drop:' | sed 's/# drop:/drop:/' >rules.yaml
  serve rules.yaml
}
after_sets() {
  local line
  line=$(take bin_path | sed -n 1p)
  cmake --install "$build/packaging" --prefix /usr
  [[ -x ${line#*: } && -f /usr/share/weir/fail2ban/$(take banaction | sed -n 's/^banaction = //p').conf ]]
}

# A rule is saved, and then its stage is taken out of the file.
scene_restarts() {
  interfaces eth0 eth1
  INTERFACE=eth1
  { one_port && echo 'stages: [{name: edge}]'; } >rules.yaml
  serve rules.yaml --state /var/lib/weir
  weirctl add edge '{name: flood, verdict: drop}'
  one_port >rules.yaml
  blur='s/[0-9]+ bytes/N bytes/'
}
before_restarts() { if [[ $1 == 'weirctl state' ]]; then weirctl sync; fi; }

scene_tc() {
  FILE=filters.sh
  take DEV=eth0 >$FILE
}

scene_floods() {
  interfaces eth0
  serve config/host.yaml
}
after_floods() {
  local line
  line=$(take notify_script_path)
  cmake --install "$build/packaging" --prefix /usr
  [[ -x ${line#*= } ]]
}
