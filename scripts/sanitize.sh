#!/usr/bin/env bash
# Runs the unit tests under AddressSanitizer and UndefinedBehaviorSanitizer, and those with several
# threads under ThreadSanitizer.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/packages.sh
source scripts/packages.sh

install_packages "${build_packages[@]}" "${test_packages[@]}"

# build FOLDER SANITIZERS TARGET...
build() {
  cmake -S . -B "$1" -G Ninja -DCMAKE_BUILD_TYPE=Sanitize -DWEIR_SANITIZE="$2" >&2
  cmake --build "$1" --parallel "$(nproc)" --target "${@:3}" >&2
}

build build-tsan thread pipeline_test
# ThreadSanitizer cannot see vector loads, so the scalar lookup runs too. Its memory layout does not
# survive the address randomisation of newer kernels.
for simd in avx2 scalar; do
  WEIR_SIMD=$simd setarch -R build-tsan/tests/pipeline_test --gtest_filter='Concurrency.*'
done

build build-asan address,undefined unit_tests
UBSAN_OPTIONS=print_stacktrace=1 \
  ctest --test-dir build-asan --output-on-failure --no-tests=error --label-regex unit --parallel "$(nproc)"
