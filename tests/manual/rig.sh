#!/usr/bin/env bash
# rig.sh BUILD SCRATCH SCENE: runs SCRATCH/steps.sh, which examples_test.cpp makes from a page of the manual.
# It has its own network, mounts and processes, so the examples find their usual paths and leave nothing behind.
# The status 77 says that this machine lacks something that the page needs.
# shellcheck disable=SC2317  # steps.sh and scenes.sh call these functions
set -Eeuo pipefail
if [[ $1 != --inside ]]; then
  exec unshare --net --mount --pid --fork --kill-child --mount-proc "$0" --inside "$@"
fi
checkout=$(cd "$(dirname "$0")/../.." && pwd)
build=${2%/} scratch=${3%/} scene=$4
place="the scene $scene" daemon='' blur=''
touch "$scratch/weir.log"
trap '(($? == 0)) || { echo "failed at $place" && cat "$scratch/weir.log"; } >&2' EXIT
trap 'echo "status $? from: $BASH_COMMAND" >&2' ERR

isolate() {
  local folder
  mount -t sysfs sysfs /sys
  mount -t tmpfs tmpfs /run
  for folder in /etc /usr /var/lib; do
    mkdir -p "/run/layers$folder"/{upper,work}
    mount -t overlay overlay "$folder" \
      -o "lowerdir=$folder,upperdir=/run/layers$folder/upper,workdir=/run/layers$folder/work" || exit 77
  done
  # Of the kernel's settings, only those of the network belong to a namespace.
  mount --bind /proc/sys/net /proc/sys/net
  for folder in /proc/sys /sys/kernel; do
    mount --rbind "$folder" "$folder"
    mount -o remount,bind,ro "$folder"
  done
  [[ ! -d /proc/sys/net/ipv6 ]] || echo 1 >/proc/sys/net/ipv6/conf/default/disable_ipv6
  ip link set lo up
}

# For scenes.

needs() {
  local program
  for program in "$@"; do
    type -P "$program" >/dev/null || { echo "needs $program" >&2 && exit 77; }
  done
}

# Makes each a veth, whose other end is NAME-p.
interfaces() {
  local name
  for name in "$@"; do
    ip link add name "$name" up numrxqueues 2 numtxqueues 2 type veth peer name "$name-p"
    ip link set "$name-p" up
  done
}

# Prints the one block that holds this text. It then counts as used, and its lines are not run as commands.
take() {
  local file
  file=$(grep -lF -- "$1" "$scratch"/blocks/*)
  cat "$file"
  touch "$scratch/taken-${file##*/}"
}

# await PATTERN COMMAND...: waits until the command's output, as one line, matches.
await() {
  local deadline=$((SECONDS + 30))
  until [[ $("${@:2}" | tr '\n' ' ') =~ $1 ]]; do
    ((SECONDS < deadline)) || { "${@:2}" >&2 && return 1; }
    sleep 0.1
  done
}

# Starts weir on a file whose workers may sleep.
serve() {
  { grep -v '^idle:' "$1" && echo 'idle: sleep'; } >served.yaml
  weir -l 0,1 -- --config served.yaml "${@:2}"
}

stop() {
  [[ -n $daemon ]] || return 0
  kill -INT "$daemon"
  wait "$daemon"
  daemon=''
}

# What the examples call.

sudo() { "$@"; }
weir-bench() { command weir-bench "$@" --help; }  # which still refuses an unknown option

# A daemon takes the place of the last one, in the background, and its lcores share whatever CPUs there are.
weir() {
  case $1 in
    doctor) command weir "$@" || (($? == 1)) ;;  # 1 is its verdict on this machine
    flowspec)
      : >"$scratch/flowspec.log"
      "$build/bin/weir" "$@" 2>"$scratch/flowspec.log" &
      local receiver=$!
      await 'filling the stage' cat "$scratch/flowspec.log"
      kill "$receiver"
      wait "$receiver"
      ;;
    -l)
      stop
      "$build/bin/weir" "--lcores=($2)@($(awk '/^Cpus_allowed_list/ {print $2}' /proc/self/status))" \
        --no-huge --no-pci "${@:3}" >"$scratch/weir.log" 2>&1 &
      daemon=$!
      until command weirctl status &>/dev/null; do
        kill -0 "$daemon"
        command sleep 0.02
      done
      ;;
    *) command weir "$@" ;;
  esac
}

# Those that watch traffic do so briefly.
weirctl() {
  case " $* " in
    *' --for '* | *' --interval '* | *' --help '*) command weirctl "$@" ;;
    ' capture '* | ' talkers '*) command weirctl "$@" --for 20ms ;;
    ' top '*) command weirctl "$@" --interval 100ms ;;
    *) command weirctl "$@" ;;
  esac
}

# For steps.sh.

hook() { if [[ $(type -t "$1_$scene") == function ]]; then "$1_$scene" "${@:2}"; fi; }

# Takes out of an output what differs from run to run.
blurred() { sed -E "$blur"; }

# example BLOCK PLACE TEXT COMMAND [OUTPUT]
example() {
  [[ ! -e $scratch/taken-$1 ]] || return 0
  place="$2: $3"
  hook before "$3"
  if (($# == 4)); then
    eval "$4"
  else
    eval "$4" >"$scratch/output" 2>&1
    diff <(printf %s "$5" | blurred) <(blurred <"$scratch/output") >&2
  fi
  place="the scene $scene, after $2"
}

expect_taken() {
  place="$2: nothing uses this block; see scenes.sh, or the exemptions in commands.cpp"
  [[ -e $scratch/taken-$1 ]]
}

isolate
unset WEIR_RUN_DIR RUNTIME_DIRECTORY NOTIFY_SOCKET DESTDIR
PATH=$build/bin:$PATH
mkdir "$scratch/home"
cd "$scratch/home"
cp -r "$checkout/config" "$scratch/sample.pcap" .
# shellcheck source=tests/manual/scenes.sh
source "$checkout/tests/manual/scenes.sh"
hook scene
# shellcheck source=/dev/null
source "$scratch/steps.sh"
place='the last stop of weir'
stop
