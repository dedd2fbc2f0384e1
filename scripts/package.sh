#!/usr/bin/env bash
# Builds build/weir_VERSION_amd64.deb for the Debian release that it runs on, and prints its path.
# DEBFULLNAME and DEBEMAIL name its maintainer. To package a build that is made already, set WEIR_BUILD to its folder.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
build=$(realpath "${WEIR_BUILD:-$root/build}")
if [[ -z ${WEIR_BUILD:-} ]]; then
  # shellcheck source=scripts/packages.sh
  source "$root/scripts/packages.sh"
  install_packages "${packaging_packages[@]}"
  "$root/scripts/build.sh"
fi

umask 022
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
tree=$scratch/debian/weir
doc=$tree/usr/share/doc/weir
version=$("$build/bin/weir" --version)
version=${version#weir }
maintainer="${DEBFULLNAME:-The weir authors} <${DEBEMAIL:-weir@example.org}>"

DESTDIR=$tree cmake --install "$build" --prefix /usr --strip >/dev/null
strip --strip-debug --enable-deterministic-archives "$tree"/usr/lib/*.a
install -m 644 "$root/packaging/debian/copyright" "$doc"
printf 'weir (%s) unstable; urgency=medium\n\n  * Built from source; its version history lists the changes.\n\n -- %s  %s\n' \
  "$version" "$maintainer" "$(date -R -d "@${SOURCE_DATE_EPOCH:-$(date +%s)}")" >"$doc/changelog"
gzip -9n "$doc/changelog" "$tree"/usr/share/man/man*/*
install -D -t "$tree/DEBIAN" "$root"/packaging/debian/{postinst,prerm,postrm}
action=/etc/fail2ban/action.d/weir.conf
install -D -m 644 "$tree/usr/share/weir/fail2ban/weir.conf" "$tree$action"
echo "$action" >"$tree/DEBIAN/conffiles"

cd "$scratch"
touch debian/control
depends=$(dpkg-shlibdeps -O "$tree"/usr/bin/* "$tree"/usr/libexec/weir/*)
depends=${depends#shlibs:Depends=}
# DPDK loads its drivers at run time, so no program's header names them. It makes no pool without the ring driver.
# Their packages end in DPDK's ABI number.
[[ $depends =~ librte-eal([0-9]+) ]]
for driver in net-af-xdp mempool-ring mempool-stack; do depends+=", librte-$driver${BASH_REMATCH[1]}"; done

control=$(<"$root/packaging/debian/control")
control=${control/@VERSION@/"$version"}
control=${control/@MAINTAINER@/"$maintainer"}
control=${control/@SIZE@/$(du -sk --apparent-size "$tree/usr" | cut -f1)}
echo "${control/@DEPENDS@/"$depends"}" >"$tree/DEBIAN/control"
(cd "$tree" && find usr -type f -print0 | sort -z | xargs -0 md5sum >DEBIAN/md5sums)

package=$build/weir_${version}_amd64.deb
dpkg-deb --root-owner-group -Zxz -z1 --build "$tree" "$package" >/dev/null
echo "$package"
