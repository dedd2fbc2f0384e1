#!/usr/bin/env bash
# tests/guest/package.sh [bookworm|trixie]
# Builds the package in a bare root of that Debian release (trixie), and takes it through its whole life in a guest
# with that root, its own kernel and systemd. It needs root, and some ten minutes.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
release=${1:-trixie}
PATH=$PATH:/usr/sbin:/sbin
# shellcheck source=scripts/packages.sh
source "$root/scripts/packages.sh"
# shellcheck source=tests/guest/boot.sh
source "$root/tests/guest/boot.sh"

declare -A kernels=([bookworm]=6.1 [trixie]=6.12)
kernel=${kernels[$release]:?the releases are bookworm and trixie}
system=$cache/$release
install_packages "${guest_packages[@]}" debootstrap e2fsprogs iproute2
job=$(mktemp -d)
trap 'rm -rf "$job"' EXIT

if [[ ! -d $system ]]; then
  rm -rf "$system.new"
  mkdir -p "$cache"
  debootstrap --variant=minbase --include=ca-certificates,iproute2,iputils-ping,kmod,systemd,udev \
    "$release" "$system.new" "$(mirror Debian)" >/dev/null
  cp -r /etc/apt/apt.conf.d "$system.new/etc/apt"
  mkdir -p "$system.new/usr/lib/modules"
  mv "$system.new" "$system"
fi
mkdir -p "$system/weir"
git -C "$root" ls-files -z | tar -C "$root" --null -T - -c | tar -C "$system/weir" -x
# shellcheck disable=SC2016  # the inner shell expands it
unshare --mount sh -ec 'mount -t proc proc "$1/proc"; exec chroot "$1" sh -ec "$2"' - "$system" \
  '/weir/scripts/build.sh -DWEIR_TESTS=OFF -DWEIR_WERROR=ON; /weir/scripts/package.sh'

cp "$root/tests/guest/package_test.sh" "$job/commands"
cat >"$job/start" <<'END'
cat >/etc/systemd/system/test.service <<UNIT
[Unit]
After=multi-user.target
[Service]
ExecStart=bash /job/commands
StandardOutput=tty
TTYPath=/dev/ttyS0
UNIT
mkdir -p /etc/systemd/system/multi-user.target.wants /var/log/journal
ln -sf ../test.service /etc/systemd/system/multi-user.target.wants
ln -sf /dev/null /etc/systemd/system/serial-getty@.service
exec /usr/lib/systemd/systemd --show-status=no
END
mke2fs -q -t ext4 "$job/disk" 500M
boot "$kernel" "$system" "$job" virtio
