#!/usr/bin/env bash
# Runs the unit tests, and each fuzzer briefly, under AddressSanitizer and UndefinedBehaviorSanitizer, and the tests
# with several threads under ThreadSanitizer.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/sanitizer-build.sh
source scripts/sanitizer-build.sh

install_packages "${test_packages[@]}"
provide_promtool
provide_fail2ban

build_with_tsan pipeline_test
# ThreadSanitizer cannot see vector loads, so the scalar lookup runs too.
for simd in avx512 scalar; do
  WEIR_SIMD=$simd setarch -R build-tsan/tests/pipeline_test --gtest_filter='Concurrency*'
done

build_with_asan unit_tests weir-fuzz
setarch -R ctest --test-dir build-asan --output-on-failure --no-tests=error --label-regex unit --parallel "$(nproc)"
WEIR_NO_BUILD=1 scripts/fuzz.sh 3
