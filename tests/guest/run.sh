#!/usr/bin/env bash
# tests/guest/run.sh [KERNEL [COMMAND]]
# Tests weir on Debian's kernels and on real drivers, in guests: on 6.1, 6.12 and backport, or on the one that is
# named. With a command, such as 'build/tests/guest_test --gtest_filter=Bond*', that guest runs only this.
# It needs root. It builds first, unless WEIR_BUILD names a build that is made already.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
build=$(realpath "${WEIR_BUILD:-$root/build}")
PATH=$PATH:/usr/sbin:/sbin
# shellcheck source=scripts/packages.sh
source "$root/scripts/packages.sh"
# shellcheck source=tests/guest/boot.sh
source "$root/tests/guest/boot.sh"

((EUID == 0)) || { echo "The guests need root, for their cables." >&2 && exit 1; }
install_packages "${test_packages[@]}" "${guest_packages[@]}"
if [[ -z ${WEIR_BUILD:-} ]]; then
  "$root/scripts/build.sh"
  cmake --build "$build" --parallel "$(nproc)" --target control_test guest_test live_test xdp_test >&2
fi
jobs=$(mktemp -d)
trap 'rm -rf "$jobs"' EXIT

gtest() { printf '%q --gtest_filter=%q\n' "$build/tests/$1_test" "$2"; }
demo() { printf 'WEIR_BIN=%q scripts/demo.sh >/dev/null\n' "$build/bin"; }

# Emulation is slow, so Debian's two kernels share out all but the main job.
commands_for() {
  local main_job='Program*:Examples*:Virtio/Verdicts.All*:Virtio/Verdicts.Tcp*'
  case $1 in
    6.1)
      gtest guest "$main_job:Virtio/Verdicts*:Virtio/HubCard*:Bond*:-*StartsOn*/1:*ThisHost*/1"
      gtest xdp '-*Random*:*BothCaches*'
      gtest live 'Firewall.Holds*:Firewall.ARule*:Firewall.Answers*:Firewall.Forged*:Firewall.AScan*:Changes.A*:Changes.Queues*'
      gtest control '*TheLaterEndWins*:*AnAppliedFileComesBack*:*KeepTheirEnd*'
      demo
      ;;
    6.12)
      gtest guest "$main_job:Virtio/CardBond*:Virtio/Vlan*:Routing*:ImportedFlower*:Kernel/*:-*ThisHost*/1"
      demo
      ;;
    backport) gtest guest 'ZeroCopy*:Program*:-*PortItself*:*StartsOn*/0:*ThisHost*/0:*ThroughTx/1:*SmallPages/0:*Outgrown*/1' ;;
    *) echo "There is no kernel $1; there are 6.1, 6.12 and backport." >&2 && return 2 ;;
  esac
}

test_on() {
  local job=$jobs/$1 cards=(virtio fixed-virtio hub-virtio)
  [[ $1 != backport ]] || cards=(zero-copy-virtio igb hub-virtio)
  mkdir "$job"
  cp "$root/tests/guest/start.sh" "$job/start"
  printf 'cd %q\nexport WEIR_NO_SKIPS=1\n' "$root" >"$job/commands"
  if [[ -n ${2:-} ]]; then echo "$2"; else commands_for "$1"; fi >>"$job/commands"
  boot "$1" / "$job" "${cards[@]}"
}

if (($# > 0)); then
  test_on "$@"
else
  for kernel in 6.1 6.12 backport; do test_on "$kernel"; done
fi
