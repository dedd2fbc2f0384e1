# shellcheck shell=bash
# The sanitizer builds, for the scripts that source this one. They use clang, which has libFuzzer and compiles
# quicker than gcc. Run the programs under `setarch -R`: the sanitizers' memory layout does not survive the address
# randomisation of newer kernels.

# shellcheck source=scripts/packages.sh
source scripts/packages.sh

export UBSAN_OPTIONS=print_stacktrace=1

# build_sanitized FOLDER SANITIZERS FUZZ TARGET...
build_sanitized() {
  install_packages "${build_packages[@]}" "${sanitizer_packages[@]}"
  # CMake would drop the other settings on finding that the compiler has changed.
  grep -qs "clang++-$llvm_version" "$1/CMakeCache.txt" || rm -f "$1/CMakeCache.txt"
  CXX=clang++-$llvm_version cmake -S . -B "$1" -G Ninja -DCMAKE_BUILD_TYPE=Sanitize -DWEIR_SANITIZE="$2" \
    -DWEIR_FUZZ="$3" -DCMAKE_EXE_LINKER_FLAGS="-fuse-ld=lld" >&2
  cmake --build "$1" --parallel "$(nproc)" --target "${@:4}" >&2
}

# One build serves the unit tests and the fuzzers.
build_with_asan() { build_sanitized build-asan address,undefined ON "$@"; }
build_with_tsan() { build_sanitized build-tsan thread OFF "$@"; }
