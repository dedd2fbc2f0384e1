#!/usr/bin/env bash
# Runs the unit tests, and each fuzzer briefly, under AddressSanitizer and UndefinedBehaviorSanitizer, and the tests
# with several threads under ThreadSanitizer. With --build-only, it runs nothing.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/sanitizer-build.sh
source scripts/sanitizer-build.sh

build_with_tsan pipeline_test
build_with_asan unit_tests weir-fuzz
[[ ${1:-} != --build-only ]] || exit 0

install_packages "${test_packages[@]}"
provide_promtool
provide_fail2ban

# ThreadSanitizer cannot see vector loads, so the scalar lookup runs too.
for simd in avx512 scalar; do
  WEIR_SIMD=$simd setarch -R build-tsan/tests/pipeline_test --gtest_filter='Concurrency*'
done

# The largest ClassBench sets would take minutes here, and reach no code that the others do not.
setarch -R ctest --test-dir build-asan --output-on-failure --no-tests=error --label-regex unit --exclude-regex _100k \
  --parallel "$(nproc)"
WEIR_NO_BUILD=1 scripts/fuzz.sh 3
