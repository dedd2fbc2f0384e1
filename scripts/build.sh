#!/usr/bin/env bash
# Installs what the build needs, and leaves the optimised programs in build/bin.
# Arguments go to CMake, as in: scripts/build.sh -DWEIR_WERROR=ON
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/packages.sh
source scripts/packages.sh

install_packages "${build_packages[@]}"
# A build folder keeps the settings that it was made with.
[[ -f build/CMakeCache.txt ]] || set -- -G Ninja "$@"
cmake -S . -B build "$@" >&2
cmake --build build --parallel "$(nproc)" --target programs >&2
