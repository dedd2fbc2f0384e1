#!/usr/bin/env bash
# FastNetMon's notify script. It names one of your own addresses: the target of an incoming attack goes into the
# set `attacked`, and the source of an outgoing one into `attacking`. The rule file says what that means for them.
#
#   WEIRCTL        the program; by default, weirctl in PATH
#   WEIR_CONTROL   the daemon's socket
#   WEIR_BAN_TTL   lifts a ban after this long even if no unban comes, such as 12h
set -euo pipefail

usage() {
  echo "$0: $1" >&2
  echo "usage: $0 ADDRESS incoming|outgoing|other PPS ban|unban|attack_details" >&2
  exit 2
}

(($# == 4)) || usage "expected four arguments"
address=$1 direction=$2 action=$4

# FastNetMon writes a report to stdin, and can crash if nobody reads it. The ban does not wait for it.
[[ $action == unban || -t 0 ]] || trap 'cat >/dev/null' EXIT

case $direction in
  incoming | other) name=attacked ;; # a ban by hand has no direction
  outgoing) name=attacking ;;
  *) usage "unknown direction '$direction'" ;;
esac

weirctl=("${WEIRCTL:-weirctl}" --control "${WEIR_CONTROL:-/run/weir/control.sock}" --timeout 30s)
case $action in
  ban) "${weirctl[@]}" set add ${WEIR_BAN_TTL:+--ttl "$WEIR_BAN_TTL"} -- "$name" "$address" ;;
  unban) "${weirctl[@]}" set reset -- "$name" "$address" ;; # `del` would also override the rule file
  attack_details) ;;
  *) usage "unknown action '$action'" ;;
esac
