#!/usr/bin/env bash
# usage: scripts/fuzz.sh [SECONDS [TARGET...]]
# Runs each libFuzzer target in tests/fuzz, or the named ones, for SECONDS of CPU time (300), under ASan and UBSan.
# build-asan/fuzz/TARGET keeps the corpus for the next run, the log, and any input that failed.
# To use a fuzzer that is built already, set WEIR_NO_BUILD=1.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/sanitizer-build.sh
source scripts/sanitizer-build.sh

seconds=${1:-300}
if [[ ! $seconds =~ ^[1-9][0-9]*$ ]]; then
  echo "usage: $0 [SECONDS [TARGET...]]" >&2
  exit 2
fi
[[ -n ${WEIR_NO_BUILD:-} ]] || build_with_asan weir-fuzz
fuzzer=(setarch -R build-asan/bin/weir-fuzz)
mapfile -t known < <("${fuzzer[@]}")
targets=("${@:2}")
((${#targets[@]} > 0)) || targets=("${known[@]}")

status=0
for target in "${targets[@]}"; do
  if [[ " ${known[*]} " != *" $target "* ]]; then
    echo "$0: there is no target '$target'; choose from: ${known[*]}" >&2
    exit 2
  fi
  scratch=build-asan/fuzz/$target
  mkdir -p "$scratch/corpus"
  [[ ! -d tests/fuzz/seeds/$target ]] || cp "tests/fuzz/seeds/$target"/* "$scratch/corpus"
  if "${fuzzer[@]}" --target="$target" --cpu-seconds="$seconds" -max_len=4096 -timeout=120 -rss_limit_mb=4096 \
    -print_funcs=0 -print_final_stats=1 -artifact_prefix="$scratch/" "$scratch/corpus" </dev/null >"$scratch/log" 2>&1; then
    echo "$target: $(awk '/^stat::number_of_executed_units/ { print $2 }' "$scratch/log") inputs, nothing found"
  else
    grep -v '^#[0-9]' "$scratch/log" | tail -n 100
    echo "$target: FAILED; to repeat it, run: ${fuzzer[*]} --target=$target $scratch/INPUT"
    status=1
  fi
done
exit "$status"
