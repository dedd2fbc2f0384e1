# shellcheck shell=bash
# Fetches QEMU and Debian's kernels into $cache, for the scripts that source this one. It uses the machine's own
# mirrors and apt settings, but lists of its own, and installs nothing.

cache=${WEIR_GUEST_CACHE:-$root/build/guest}
keyring=/usr/share/keyrings/debian-archive-keyring.gpg

# mirror LABEL: where this machine's apt gets the archive with that label.
mirror() {
  local found
  # shellcheck disable=SC2016  # apt expands it
  found=$(apt-get indextargets --format '$(REPO_URI)' "Label: $1" | sort -u | sed -n 1p)
  [[ -n $found ]] || { echo "apt knows no archive labelled $1; run apt-get update" >&2 && return 1; }
  echo "$found"
}

guest_apt() {
  "$1" -qq -o "Dir::Etc::SourceList=$cache/apt/sources.list" -o Dir::Etc::SourceParts=- \
    -o "Dir::State::Lists=$cache/apt/lists" -o "Dir::State::Status=$cache/apt/status" -o "Dir::Cache=$cache/apt" \
    -o APT::Sandbox::User=root -o Acquire::Retries=6 "${@:2}"
}

update_lists() {
  [[ -z ${lists_are_fresh:-} ]] || return 0
  local main security
  main=$(mirror Debian) security=$(mirror Debian-Security)
  mkdir -p "$cache"/apt/{lists,archives}/partial
  : >"$cache/apt/status"
  printf "deb [signed-by=$keyring] %s %s main\n" "$main" bookworm "$main" trixie "$main" trixie-backports \
    "$security" bookworm-security "$security" trixie-security >"$cache/apt/sources.list"
  guest_apt apt-get update --error-on=any # or a list that did not come is only a warning
  lists_are_fresh=1
}

# QEMU has igb only from version 8, so this takes Debian 13's, with all its libraries.
fetch_qemu() {
  [[ ! -d $cache/qemu ]] || return 0
  echo "Fetching QEMU" >&2
  update_lists
  guest_apt apt-get install --yes --download-only --no-install-recommends --target-release trixie qemu-system-x86
  local package
  for package in "$cache"/apt/archives/*.deb; do dpkg-deb --extract "$package" "$cache/qemu.new"; done
  rm "$cache"/apt/archives/*.deb
  mv "$cache/qemu.new" "$cache/qemu"
}

# The packages that hold the kernel which linux-image-amd64 stands for in a suite.
kernel_packages() {
  local image
  # grep must read to the end: apt-cache writes line by line, and dies if the pipe is closed.
  image=$(guest_apt apt-cache depends "linux-image-amd64/$1" | grep -o 'linux-image-[0-9].*') ||
    { echo "apt knows no kernel in $1" >&2 && return 1; }
  echo "$image"
  # Newer ones are split, and the image only depends on the parts.
  guest_apt apt-cache depends "$image" | grep -oE 'linux-(base|binary|modules)-[0-9].*' || true
}

# Just enough to reach the root: busybox, `init`, and these modules in the order in which they load.
make_initramfs() {
  local kernel=$1 version=$2 tree=$1/initramfs number=10 command module
  mkdir -p "$tree"/{bin,modules}
  dpkg-deb --fsys-tarfile "$kernel"/busybox-static_*.deb | tar -xO --wildcards '*bin/busybox' >"$tree/bin/busybox"
  chmod +x "$tree/bin/busybox"
  while read -r command module _; do
    [[ $command != insmod ]] || xz -dcf "$module" >"$tree/modules/$number.ko"
    number=$((number + 1))
  done < <(modprobe -d "$kernel" -S "$version" --show-depends -a virtio_pci 9pnet_virtio 9p overlay virtio_blk \
    crc32c ext4 | awk '!seen[$2]++')
}

# fetch_kernel NAME: 6.1 is Debian 12's, 6.12 is Debian 13's, and backport is the newest for Debian 13.
fetch_kernel() {
  [[ ! -d $cache/$1 ]] || return 0
  local -A suites=([6.1]=bookworm-security [6.12]=trixie-security [backport]=trixie-backports)
  local kernel=$cache/$1.new names packages package version
  echo "Fetching Linux $1" >&2
  update_lists
  names=$(kernel_packages "${suites[$1]}" | sort -u)
  mapfile -t packages <<<"$names"
  rm -rf "$kernel"
  mkdir -p "$kernel/usr/lib"
  ln -s usr/lib "$kernel/lib"
  (cd "$kernel" && guest_apt apt-get download "${packages[@]}" busybox-static/bookworm)
  for package in "$kernel"/linux-*.deb; do
    dpkg-deb --fsys-tarfile "$package" | tar -x -C "$kernel" --keep-directory-symlink \
      --exclude='*/kernel/'{sound,drivers/{gpu,iio,infiniband,media,net/wireless,scsi,staging,usb}}
  done
  version=$(basename "$kernel"/lib/modules/*)
  depmod -b "$kernel" "$version" 2>/dev/null
  find "$kernel" -type f -name 'vmlinuz*' -exec mv {} "$kernel/image" \; -quit
  make_initramfs "$kernel" "$version"
  rm "$kernel"/*.deb
  mv "$kernel" "$cache/$1"
}
