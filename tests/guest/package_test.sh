#!/bin/bash
# What package.sh runs at each boot of its guest. The peer card, in a namespace, has one address that the rules
# allow, one that they do not, and one that is banned at run time.
set -Eeuo pipefail
allowed=192.0.2.1 forbidden=192.0.2.2 banned=192.0.2.3
card=02:00:00:01:00:01 peer=02:00:00:01:00:02
export SYSTEMD_PAGER=

finish() {
  trap - ERR
  echo "$1" >/job/status
  systemctl poweroff
  exit
}
trap 'echo "FAILED: line $LINENO: $BASH_COMMAND"; journalctl -b -u weir -u weir-flowspec -u systemd-udevd -n 30; finish 1' ERR

step() { echo "== $*"; }
name_of() { dirname "$(grep -ls "$1" /sys/class/net/*/address | head -n 1)" | xargs basename; }
answers() { ip netns exec peer ping -q -c 1 -w "$2" -I "$1" 192.0.2.254 >/dev/null; }
reaches() { answers "$1" 30; }
is_dropped() { ! answers "$1" 2; }
fails() { ! "$@"; }
eventually() { timeout 120 sh -c "until $1; do sleep 1; done"; }
has_program() { [[ $(ip link show wan) == *xdp* ]]; }
time_of() { systemctl show --value -p ActiveEnterTimestampMonotonic "$1"; }

expect_filtering() {
  reaches $allowed
  is_dropped $forbidden
  is_dropped $banned
}

write_rules() {
  cat >/etc/weir/weir.yaml <<END
ports: [{name: wan, iface: $1}]
idle: sleep
host: [arp]
sets: {banned: {}}
stages:
  - name: edge
    rules:
      - {match: {src_ip: {set: banned}}, verdict: drop}
      - {match: {src_ip: [$allowed, $banned]}, verdict: pass}
default: drop
END
}

reboot_into() {
  echo "$1" >/job/next
  step reboot
  systemctl reboot
}

first_boot() {
  step install
  dpkg -i /weir/build/weir_*.deb
  ip link set "$(name_of $card)" name wan
  printf '[Match]\nPermanentMACAddress=%s\nDriver=virtio_net\n[Link]\nName=wan\n' $card >/etc/systemd/network/10-wan.link
  printf '[Match]\nName=wan\n[Network]\nAddress=192.0.2.254/24\n' >/etc/systemd/network/10-wan.network
  systemctl enable --now systemd-networkd
  mkdir -p /etc/weir
  write_rules wan
  weir doctor /etc/weir/weir.yaml | tail -n 1
  reaches $forbidden

  step start
  systemctl enable --now weir
  reaches $banned
  weirctl set add banned $banned
  expect_filtering

  step reload
  echo 'no such key: 1' >>/etc/weir/weir.yaml
  fails systemctl reload weir
  write_rules wan
  echo 'flow_offload: false' >>/etc/weir/weir.yaml
  systemctl reload weir
  [[ $(weirctl rules) == *'flow_offload: false'* ]]

  step kill -9 and restart
  ip netns exec peer ping -q -c 3000 -i 0.05 -I $forbidden 192.0.2.254 >/tmp/leaks &
  local pings=$!
  systemctl kill --signal KILL weir
  # shellcheck disable=SC2016  # the inner shell expands it
  eventually '[ "$(systemctl show --value -p NRestarts weir)" = 1 ] && systemctl is-active -q weir'
  expect_filtering
  systemctl restart weir
  expect_filtering
  kill -INT $pings
  wait $pings || true
  grep ' 0 received' /tmp/leaks

  step stop
  systemctl stop weir
  fails has_program
  reaches $forbidden

  step a stop just after a crash
  systemctl start weir
  kill -KILL "$(systemctl show --value -p MainPID weir)"
  systemctl stop weir
  fails has_program

  step the card is made anew while weir is down
  echo 'on_exit: keep' >>/etc/weir/weir.yaml
  systemctl start weir
  systemctl stop weir
  local device driver=/sys/bus/virtio/drivers/virtio_net
  device=$(basename "$(readlink /sys/class/net/wan/device)")
  echo "$device" >$driver/unbind
  echo "$device" >$driver/bind
  eventually 'ip address show wan 2>/dev/null | grep -q 192.0.2.254'
  expect_filtering

  step the FlowSpec service
  groupadd --system weir
  write_rules wan
  sed -i 's/^stages:/control: {group: weir}\n&\n  - {name: flowspec}/' /etc/weir/weir.yaml
  systemctl start weir weir-flowspec
  eventually 'weirctl flowspec --json | grep -q "\"receiver\":true"'
  [[ $(systemctl show --value -p NRestarts weir-flowspec) == 0 ]]
  reboot_into second_boot
}

second_boot() {
  step "it starts ahead of the network, and stopped after it"
  (($(time_of weir) > 0 && $(time_of weir) <= $(time_of network-pre.target)))
  journalctl -b -1 -o cat | grep -E '^Stopp(ed systemd-networkd.service|ing weir)' | tail -n 2 | head -n 1 | grep networkd
  expect_filtering
  printf '[NetDev]\nName=bond0\nKind=bond\n[Bond]\nMode=active-backup\n' >/etc/systemd/network/20-bond.netdev
  printf '[Match]\nName=bond0\n[Network]\nAddress=192.0.2.254/24\n' >/etc/systemd/network/20-bond.network
  printf '[Match]\nName=wan\n[Network]\nBond=bond0\n' >/etc/systemd/network/10-wan.network
  write_rules bond0
  reboot_into third_boot
}

third_boot() {
  step "it waits for a bond that the network makes"
  eventually 'weirctl status >/dev/null 2>&1'
  weirctl status | grep -E 'bond0 .*native'
  [[ $(systemctl show --value -p NRestarts weir) == 0 ]]
  expect_filtering

  step removal
  dpkg --purge weir
  fails has_program
  reaches $forbidden
  [[ ! -e /var/lib/weir && -z $(ls -A /sys/fs/bpf/weir) ]]
  step passed
  finish 0
}

echo "Linux $(uname -r), Debian $(</etc/debian_version)"
eventually "grep -qs $peer /sys/class/net/*/address"
ip netns add peer
ip link set "$(name_of $peer)" netns peer name eth0 up
for address in $allowed $forbidden $banned; do ip -n peer address add "$address/24" dev eth0; done
"$(cat /job/next 2>/dev/null || echo first_boot)"
