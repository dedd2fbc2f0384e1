# shellcheck shell=bash
# shellcheck disable=SC2034  # the lists are for the scripts that source this one
# The Debian packages that each job needs.

build_packages=(
  g++ clang cmake ninja-build pkg-config
  dpdk libdpdk-dev libxdp-dev libbpf-dev libelf-dev libmnl-dev libpcap-dev libzydis-dev
  libboost-program-options-dev libfmt-dev libsimdjson-dev libxxhash-dev libyaml-dev zlib1g-dev
  libcsv-dev libcurl4-openssl-dev libicu-dev libmicrohttpd-dev libre2-dev libsqlite3-dev libsystemd-dev rapidjson-dev help2man
  libgtest-dev libgmock-dev libssl-dev
)
demo_packages=(iproute2 ethtool iputils-ping)
packaging_packages=(dpkg-dev)
test_packages=("${demo_packages[@]}" bpftool tshark tcpdump bird2 busybox curl nftables openvswitch-switch)
test_packages+=("${packaging_packages[@]}" gnuplot-nox mandoc openssl python3-jsonschema systemd yq)
# For `weir-bench host`, with provide_nginx, which needs the last two. iperf3 starts no server unless asked to.
bench_packages=("${demo_packages[@]}" iperf3 nftables wrk libpcre2-8-0 openssl)
# clang-19 is Debian 13's own clang, and Debian 12 has it too.
guest_packages=(clang-19 debian-archive-keyring kmod xz-utils)

# Debian 12 has LLVM 16, and Debian 13 does not.
llvm_version=16
if grep -qs '^VERSION_CODENAME=trixie' /etc/os-release; then
  llvm_version=19
  test_packages+=(promtool)
fi
lint_packages=("clang-format-$llvm_version" "clang-tidy-$llvm_version" shellcheck)
sanitizer_packages=({clang,lld,llvm}-"$llvm_version" "libclang-rt-$llvm_version-dev")

# Puts a program on the PATH, in build/tools, without installing its package, which would start a server.
provide_program() {
  local package=$1 file=$2 tools=$PWD/build/tools
  PATH=$PATH:$tools
  if command -v "${file##*/}" >/dev/null || ! command -v apt-get >/dev/null; then return; fi
  mkdir -p "$tools"
  (cd "$tools" && apt-get download -qq "$package" 2>/dev/null &&
    dpkg-deb --fsys-tarfile "$package"_*.deb | tar -x --strip-components=3 ".$file") ||
    echo "${file##*/} could not be fetched, so what needs it will not run." >&2
  rm -f "$tools/$package"_*.deb
}

# For the tests. Debian 12 has no package of promtool alone.
provide_promtool() { provide_program prometheus /usr/bin/promtool; }

# For the tests. Installing nfdump would start a collector.
provide_nfdump() {
  provide_program nfdump /usr/bin/nfdump
  provide_program nfdump-sflow /usr/bin/sfcapd
}

# For the tests. Its programs need its Python package beside them.
provide_fail2ban() {
  local tools=$PWD/build/tools
  PATH=$PATH:$tools/fail2ban
  if command -v fail2ban-server >/dev/null || ! command -v apt-get >/dev/null; then return; fi
  mkdir -p "$tools/fail2ban"
  (cd "$tools" && apt-get download -qq fail2ban 2>/dev/null &&
    dpkg-deb --fsys-tarfile fail2ban_*.deb |
    tar -x -C fail2ban --transform 's,^\./usr/\(bin\|lib/python3/dist-packages\)/,,' \
      ./usr/bin/fail2ban-{client,server} ./usr/lib/python3/dist-packages/fail2ban) ||
    echo "fail2ban could not be fetched, so what needs it will not run." >&2
  rm -f "$tools"/fail2ban_*.deb
}

# For `weir-bench host`. nginx-light has no program of its own, and runs this one.
provide_nginx() { provide_program nginx /usr/sbin/nginx; }

# Installs whichever of the named packages are missing.
install_packages() {
  local package missing=() as_root=()
  if ! command -v dpkg-query >/dev/null; then
    echo "This is not Debian, so nothing is installed. weir needs the likes of: $*" >&2
    return
  fi
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0

  if ((EUID != 0)); then
    if ! command -v sudo >/dev/null; then
      echo "Some packages are missing. As root, run: apt-get install ${missing[*]}" >&2
      return 1
    fi
    as_root=(sudo)
  fi
  echo "Installing ${missing[*]}" >&2
  "${as_root[@]}" apt-get update -qq >&2
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2
}
