#!/usr/bin/env bash
# Installs, builds, and sends mixed traffic through weir between test hosts in network namespaces of its own. It
# ends with a small flood, which weir stops by itself.
# It needs no huge pages and no network card. Without root it replays a generated capture instead.
# To use programs that are built already, set WEIR_BIN to their folder.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
rules=$root/config/demo.yaml
bin=${WEIR_BIN:-$root/build/bin}
PATH=$PATH:/usr/sbin:/sbin

client=weir-demo-$$-client
middle=weir-demo-$$-middle
server=weir-demo-$$-server
scratch=

clean_up() {
  trap '' INT TERM HUP PIPE
  set +e
  local job space
  # Only SIGINT makes weir lift its filter, but a job ignores that until it has started.
  for job in $(jobs -p); do kill -INT "$job" 2>/dev/null && kill "$job" 2>/dev/null; done
  wait
  for space in "$client" "$middle" "$server"; do
    [[ ! -e /run/netns/$space ]] || ip netns delete "$space"
  done
  [[ -z $scratch ]] || rm -rf "$scratch"
}

step() { printf '\n== %s\n' "$*"; }
on_client() { ip netns exec "$client" "$@"; }
weirctl() { "$bin/weirctl" --control "$scratch/control" "$@"; }

# add_host NAMESPACE PORT NUMBER: a host on a two-queue veth, whose other end is weir's PORT.
add_host() {
  local queues=(numrxqueues 2 numtxqueues 2)
  ip netns add "$1"
  ip -n "$middle" link add "$2" "${queues[@]}" type veth peer name eth0 "${queues[@]}" netns "$1"
  ip -n "$1" address add "192.0.2.$3/24" dev eth0
  ip -n "$1" link set eth0 up
  ip -n "$middle" link set "$2" up
}

start_weir() {
  # One lcore, on any CPU that this process may use.
  local cpus tries
  cpus=$(awk '/^Cpus_allowed_list/ { print $2 }' /proc/self/status)
  RUNTIME_DIRECTORY=$scratch ip netns exec "$middle" "$bin/weir" --lcores "0@($cpus)" --no-huge --no-pci \
    -- --config "$rules" --control "$scratch/control" &
  daemon=$!
  for ((tries = 0; tries < 300; tries++)); do
    weirctl status 2>/dev/null && return
    kill -0 "$daemon" 2>/dev/null || break
    sleep 0.1
  done
  echo "weir did not start" >&2
  return 1
}

# send_udp COUNT SIZE PORT: datagrams to the server, each from a port of its own.
send_udp() {
  # shellcheck disable=SC2016  # the inner shell expands them
  on_client bash -c 'for ((i = 0; i < $1; i++)); do printf "%$2s" >"/dev/udp/192.0.2.2/$3"; done' - "$@"
}

# expect_tcp ADDRESS PORT OUTCOME: nothing listens, so a SYN that arrives is refused, and one that is dropped
# gets no answer.
expect_tcp() {
  local status=0 outcome=refused patience=10
  [[ $3 == refused ]] || patience=0.5
  on_client timeout "$patience" bash -c ": >/dev/tcp/$1/$2" 2>/dev/null || status=$?
  ((status != 124)) || outcome="no answer"
  echo "TCP to $1 port $2: $outcome"
  [[ $outcome == "$3" ]]
}

ping_from_client() { on_client ping -q -c 5 -i 0.05 -w 10 "$1" | grep transmitted; }

# await_attacks PATTERN: waits until `weirctl attacks --json` shows it.
await_attacks() {
  local tries
  for ((tries = 0; tries < 300; tries++)); do
    [[ $(weirctl attacks --json) != *"$1"* ]] || return 0
    sleep 0.1
  done
  weirctl attacks >&2
  return 1
}

# At most 4,000 datagrams a second to the server, and 100,000 in all.
stop_a_flood() {
  # shellcheck disable=SC2016  # they are Perl's, which is quick enough on a slow machine too
  ip netns exec "$client" perl -MSocket -e '$to = sockaddr_in(443, inet_aton("192.0.2.2"));
    for $i (1 .. 100000) {
      socket($from, PF_INET, SOCK_DGRAM, 0) and send($from, " " x 700, 0, $to);
      select(undef, undef, undef, 0.05) unless $i % 200;
    }' &
  local flood=$!
  await_attacks '"mitigated":true'
  ping_from_client 192.0.2.2
  weirctl attacks
  kill "$flood"
  wait "$flood" || true
}

run_live() {
  step "Making three hosts: client 192.0.2.1 --- weir 192.0.2.254 --- server 192.0.2.2"
  add_host "$client" wan 1
  add_host "$server" lan 2
  ip -n "$middle" address add 192.0.2.254/24 dev wan

  step "Starting weir on $rules"
  start_weir
  ip netns exec "$client" ping -q -c 300 -i 0.02 -w 20 192.0.2.2 >/dev/null &
  local ordinary=$!

  step "A ping crosses to the server, and another is passed to weir's own host"
  ping_from_client 192.0.2.2
  ping_from_client 192.0.2.254

  step "HTTP reaches the server, ssh reaches weir's host, and telnet is dropped (nothing listens on any)"
  expect_tcp 192.0.2.2 80 refused
  expect_tcp 192.0.2.254 22 refused
  expect_tcp 192.0.2.2 23 "no answer"

  step "UDP: 200 large NTP packets are dropped, 50 small ones cross, and 20 to port 7 bounce back"
  send_udp 200 468 123
  send_udp 50 48 123
  send_udp 20 32 7

  step "A rule added while weir runs drops HTTP at once"
  weirctl add filter '{name: no-http, match: {ip_proto: tcp, dst_port: 80}, verdict: drop}'
  expect_tcp 192.0.2.2 80 "no answer"

  step "Meanwhile the client has kept pinging, and weir learns in a few seconds what is ordinary"
  wait "$ordinary"
  await_attacks '"learning":false'

  step "A flood of UDP: weir finds its signature and drops it, and pings still cross"
  stop_a_flood

  step "Stopping weir, which shows its counters"
  kill -INT "$daemon"
  wait "$daemon"
}

# write_hex DIGITS [TIMES]
write_hex() {
  local i escaped=
  for ((i = 0; i < ${#1}; i += 2)); do escaped+="\\x${1:i:2}"; done
  for ((i = 0; i < ${2:-1}; i++)); do printf '%b' "$escaped"; done
}

# write_packets COUNT PROTOCOL HOST HEADER SIZE: pcap records from the client to 192.0.2.HOST, whose transport
# HEADER is followed by SIZE zero bytes. weir verifies no checksums, so they stay zero. A sixth argument is their
# time, in tenths of a second.
write_packets() {
  local length=$((20 + ${#4} / 2 + $5)) tenths=${6:-0} frame record
  printf -v frame '0200000000020200000000010800''4500%04x0000000040%02x0000c0000201c00002%02x%s%*s' \
    "$length" "$2" "$3" "$4" $((2 * $5)) ''
  printf -v record %08x $((tenths / 10)) $((tenths % 10 * 100000)) $((14 + length)) $((14 + length))
  write_hex "$record${frame// /0}" "$1"
}

udp_header() { printf '9c40%04x%04x0000' "$1" $((8 + $2)); }
tcp_syn() { printf '9c40%04x00000001000000005002ffff00000000' "$1"; }

run_replay() {
  local time
  step "Live traffic needs root and network namespaces, so weir will replay a capture through $rules"
  {
    write_hex a1b2c3d40002000400000000000000000000ffff00000001
    write_packets 5 1 2 0800f7ff00000000 56
    write_packets 5 1 254 0800f7ff00000000 56
    write_packets 10 6 2 "$(tcp_syn 80)" 0
    write_packets 3 6 254 "$(tcp_syn 22)" 0
    write_packets 10 6 2 "$(tcp_syn 23)" 0
    write_packets 200 17 2 "$(udp_header 123 468)" 468
    write_packets 50 17 2 "$(udp_header 123 48)" 48
    write_packets 20 17 2 "$(udp_header 7 32)" 32
    # Ten seconds later come three of answers from NTP's port, which `detect` stops.
    for ((time = 100; time < 130; time++)); do write_packets 100 17 2 007b9c4000d00000 200 "$time"; done
  } >"$scratch/mixed.pcap"
  "$bin/weir" replay "$rules" "$scratch/mixed.pcap"
}

if [[ -z ${WEIR_BIN:-} ]]; then
  "$root/scripts/build.sh"
  # shellcheck source=scripts/packages.sh
  source "$root/scripts/packages.sh"
  ((EUID != 0)) || install_packages "${demo_packages[@]}"
fi

trap clean_up EXIT
trap 'exit 129' HUP
trap 'exit 130' INT
trap 'exit 141' PIPE
trap 'exit 143' TERM
scratch=$(mktemp -d)

if ((EUID == 0)) && ip netns add "$middle"; then
  run_live
else
  run_replay
fi
