#!/usr/bin/env bash
# Checks the format of all code, and runs clang-tidy and shellcheck on it.
# If the programs are built already, WEIR_NO_BUILD=1 keeps it out of the way of another build.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/packages.sh
source scripts/packages.sh

install_packages "${lint_packages[@]}"
[[ -n ${WEIR_NO_BUILD:-} ]] || scripts/build.sh

folders=(app bench config examples lib packaging scripts tests)
find "${folders[@]}" -name '*.sh' -print0 | xargs -0 shellcheck --external-sources .ci/run \
  packaging/completion.bash packaging/debian/{postinst,prerm,postrm} tests/guest/init
find "${folders[@]}" \( -name '*.cpp' -o -name '*.h' -o -name '*.c' \) -print0 |
  xargs -0 "clang-format-$llvm_version" --dry-run --Werror

# The build compiles each folder as one file, so the large headers are read once for each.
"run-clang-tidy-$llvm_version" -p build -quiet -j "$(nproc)"
find examples -name '*.cpp' -print0 |
  xargs -0 -P "$(nproc)" -I FILE "clang-tidy-$llvm_version" --quiet FILE -- -std=c++20 -Ibuild/include
find "${folders[@]}" -name '*.c' -print0 |
  xargs -0 -P "$(nproc)" -I FILE "clang-tidy-$llvm_version" --quiet FILE -- -target bpf -Ibuild/include \
    -I"/usr/include/$(gcc -print-multiarch)"
