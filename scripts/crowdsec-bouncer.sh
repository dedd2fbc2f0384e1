#!/usr/bin/env bash
# The `bin_path` of CrowdSec's custom bouncer. It keeps the bans on addresses and ranges in a set.
#
#   WEIR_SET       the set; by default, crowdsec
#   WEIRCTL        the program; by default, weirctl in PATH
#   WEIR_CONTROL   the daemon's socket
set -euo pipefail

usage() {
  echo "$0: $1" >&2
  echo "usage: $0 add|del ADDRESS SECONDS REASON [JSON]" >&2
  exit 2
}

(($# == 4 || $# == 5)) || usage "expected four or five arguments"
action=$1 address=$2 seconds=$3 decision=${5:-}
[[ $action == add || $action == del ]] || usage "unknown action '$action'"
[[ $seconds =~ ^-?(0|[1-9][0-9]{0,17})$ ]] || usage "'$seconds' is no number of seconds"

# A captcha is no reason to drop, and a country or a user is no address.
shopt -s nocasematch
[[ ! $decision =~ [{,]\ *\"type\":\ *\"([^\"]*)\" || ${BASH_REMATCH[1]} == ban ]] || exit 0
[[ ! $decision =~ [{,]\ *\"scope\":\ *\"([^\"]*)\" || ${BASH_REMATCH[1]} =~ ^(ip|range)$ ]] || exit 0

# The bouncer starts with thousands of bans, one at a time, so none waits for the disk.
weirctl=("${WEIRCTL:-weirctl}" --control "${WEIR_CONTROL:-/run/weir/control.sock}" --timeout 30s --no-sync)
name=${WEIR_SET:-crowdsec}
longest=315360000 # weir's longest time to live
if [[ $action == del ]]; then
  "${weirctl[@]}" set reset --exact -- "$name" "$address"
elif ((seconds > 0)); then
  "${weirctl[@]}" set add --ttl "$((seconds < longest ? seconds : longest))s" -- "$name" "$address"
fi
