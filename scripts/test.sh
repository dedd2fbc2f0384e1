#!/usr/bin/env bash
# Installs what is missing, builds, and runs every test. Without root, those on live traffic skip.
# Arguments go to CMake, as for build.sh.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/packages.sh
source scripts/packages.sh

install_packages "${build_packages[@]}" "${test_packages[@]}"
provide_promtool
provide_nfdump
provide_fail2ban
scripts/build.sh "$@"
cmake --build build --parallel "$(nproc)" >&2
ctest --test-dir build --output-on-failure --no-tests=error --label-exclude live --parallel "$(nproc)"
# One at a time, because each daemon keeps a core busy.
ctest --test-dir build --output-on-failure --no-tests=error --label-regex live
