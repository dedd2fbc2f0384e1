# shellcheck shell=bash
# Boots guests under software emulation, for the scripts that source this one. A guest has no way out: each card
# under test is cabled to a peer card in the same guest, and QEMU runs in a network namespace of its own.

# shellcheck source=tests/guest/fetch.sh
source "${root:?}/tests/guest/fetch.sh"

# The kinds of card. A card's MAC address is 02:00:00:NUMBER:CABLE:01, and its peer's ends in 02; cards.h has the
# same numbers. virtio needs TAP devices as its cable for offloads and several queues, and an IOMMU for zero-copy.
# With a hub as its cable, it stops sending when its peer stops receiving.
declare -A card_numbers=([virtio]=1 [fixed-virtio]=2 [zero-copy-virtio]=3 [igb]=4 [hub-virtio]=5)
two_queues=mq=on,vectors=6
iommu=disable-legacy=on,iommu_platform=on
declare -A card_devices=(
  [virtio]="virtio-net-pci,$two_queues"
  [fixed-virtio]="virtio-net-pci,$two_queues,ctrl_guest_offloads=off"
  [zero-copy-virtio]="virtio-net-pci,$two_queues,$iommu"
  [igb]=igb
  [hub-virtio]="virtio-net-pci,$iommu"
)

# add_cable KIND CABLE: appends a card and its peer to $devices, and the commands for their cable to $cabling.
add_cable() {
  local id=${card_numbers[$1]}$2 mac=02:00:00:0${card_numbers[$1]}:0$2 own peer way
  if [[ ${card_devices[$1]} == *mq=on* ]]; then
    own=tap,ifname=card$id,script=no,downscript=no,queues=2 peer=tap,ifname=peer$id,script=no,downscript=no
    cabling+="ip tuntap add card$id mode tap vnet_hdr multi_queue; ip tuntap add peer$id mode tap vnet_hdr;"
    for way in "card$id peer$id" "peer$id card$id"; do
      cabling+="ip link set ${way% *} up mtu 9000 txqueuelen 30000; tc qdisc add dev ${way% *} ingress;"
      cabling+="tc filter add dev ${way% *} ingress u32 match u32 0 0 action mirred egress redirect dev ${way#* };"
    done
  else
    own=hubport,hubid=$id peer=hubport,hubid=$id
  fi
  devices+=(-netdev "$own,id=to-card$id" -device "${card_devices[$1]},netdev=to-card$id,id=card$id,romfile=,mac=$mac:01"
    -netdev "$peer,id=to-peer$id" -device "virtio-net-pci,netdev=to-peer$id,romfile=,mac=$mac:02")
}

add_share() {
  devices+=(-fsdev "local,id=$1,path=${2//,/,,},security_model=none,multidevs=remap${3:-}"
    -device "virtio-9p-pci,fsdev=$1,mount_tag=$1")
}

# boot KERNEL ROOT JOB CARD...: runs JOB/start as the guest's first process, with JOB as /job. It must write its
# exit status to /job/status, which becomes this function's. If there is a JOB/disk, the guest may reboot.
boot() {
  local kernel=$cache/$1 job=$3 qemu=$cache/qemu/usr kind devices=()
  local cabling='echo 1 >/proc/sys/net/ipv6/conf/default/disable_ipv6;'
  fetch_qemu
  fetch_kernel "$1"
  cp "$root/tests/guest/init" "$kernel/initramfs"
  (cd "$kernel/initramfs" && find . | bin/busybox cpio -o -H newc 2>/dev/null) >"$job/initramfs"
  add_share root "$2" ,readonly=on
  add_share modules "$kernel/usr/lib/modules" ,readonly=on
  add_share job "$job"
  for kind in "${@:4}"; do add_cable "$kind" 0 && add_cable "$kind" 1; done
  if [[ -e $job/disk ]]; then devices+=(-drive "file=$job/disk,format=raw,if=virtio"); else devices+=(-no-reboot); fi

  # The second serial port leads to QEMU's monitor, by which tests pull cables. Emulation is slow at
  # copying bytes with `rep`, at five levels of page tables, and at what the kernel does to harden itself.
  unshare --net sh -ec "$cabling"' exec "$@"' - timeout --foreground 2400 \
    "$qemu/lib/x86_64-linux-gnu/ld-linux-x86-64.so.2" --library-path "$qemu/lib/x86_64-linux-gnu" \
    "$qemu/bin/qemu-system-x86_64" -L "$qemu/share/qemu" -L "$qemu/share/seabios" \
    -accel tcg,thread=multi -machine q35 -cpu max,-erms,-fsrm,-la57 -smp 2 -m 3072 -nodefaults -display none -serial stdio \
    -chardev "socket,id=monitor,path=$job/monitor,server=on,wait=off" -mon monitor \
    -chardev "socket,id=to-monitor,path=$job/monitor" -serial chardev:to-monitor \
    -kernel "$kernel/image" -initrd "$job/initramfs" \
    -append "console=ttyS0 loglevel=3 panic=-1 net.ifnames=0 mitigations=off init_on_alloc=0" \
    "${devices[@]}" </dev/null 2>&1 | sed -u 's/\r//; /is not connected to host network/d' || true
  [[ -s $job/status ]] || { echo "the guest ended without a result" >&2 && return 1; }
  return "$(<"$job/status")"
}
