#!/bin/bash
# The first process of a guest without systemd: runs /job/commands, and powers off.
export PATH=/usr/sbin:/usr/bin HOME=/root WEIR_TEST_WAIT_SECONDS=90
ln -s /proc/self/fd /dev/fd
for stream in stdin:0 stdout:1 stderr:2; do ln -s "fd/${stream#*:}" "/dev/${stream%:*}"; done
modprobe -a tun virtio_net igb
# Only the drivers that weir's package brings, since DPDK takes seconds to load all the others.
find /usr/lib/*/dpdk/pmds-* -name 'librte_*' -regextype egrep \
  ! -regex '.*_(net_af_xdp|mempool_ring|mempool_stack|bus_vdev|bus_pci)\..*' -delete
stty -F /dev/ttyS1 raw -echo
echo "Linux $(uname -r)"
bash -e /job/commands 2>&1 | cat
echo "${PIPESTATUS[0]}" >/job/status
exec /run/busybox poweroff -f
