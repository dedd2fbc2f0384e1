#include "weir/netdev/host_tap.h"

#include <arpa/inet.h>
#include <bpf/bpf.h>
#include <fcntl.h>
#include <net/if.h>
#include <sys/ioctl.h>

#include <linux/if_ether.h>
#include <linux/if_tun.h>
#include <linux/pkt_cls.h>
#include <linux/pkt_sched.h>
#include <linux/rtnetlink.h>
#include <linux/tc_act/tc_mirred.h>

#include "weir/base/error.h"
#include "weir/netdev/netlink.h"

namespace weir {
namespace {

constexpr std::string_view kTapNames = "weirpass%d";  // the kernel picks a free number
constexpr uint32_t kTapMtu = 65521;                   // the most, for merged frames
constexpr uint32_t kTapQueueFrames = 2048;
constexpr uint32_t kFilterHandle = 0x80000800;  // 800::800
constexpr uint32_t kIngressHandle = TC_H_MAKE(TC_H_INGRESS, 0);

}  // namespace

UniqueFd open_tap(std::string& name, int flags) {
  ifreq request{};
  name.copy(request.ifr_name, IFNAMSIZ - 1);
  request.ifr_flags = static_cast<short>(IFF_TAP | IFF_NO_PI | flags);
  UniqueFd tap(open("/dev/net/tun", O_RDWR | O_NONBLOCK | O_CLOEXEC));
  if (!tap || ioctl(tap.get(), TUNSETIFF, &request) != 0)
    throw_errno("`pass` needs a TAP device (run `modprobe tun`, or give the container /dev/net/tun)");
  name = request.ifr_name;
  return tap;
}

HostTap::HostTap(const Link& real, unsigned queues) {
  open_queues(queues);
  keep_queue_numbers();
  silence();
  set_address(real.address);
  redirect_to(real.index);
  bring_up(real);
}

bool HostTap::follow(const Link& real) {
  set_address(real.address);
  redirect_to(real.index);
  const std::optional<Link> own = read_link(index_);
  if (!own) throw Error("its TAP device was deleted, so `pass` loses its packets; restart weir");
  if (!own->up) bring_up(real);
  return !own->up;
}

uint64_t HostTap::overflows() const { return read_link(index_).value_or(Link()).tx_dropped; }

void HostTap::open_queues(unsigned count) {
  std::string name(kTapNames);
  while (queues_.size() < count) queues_.push_back(open_tap(name, IFF_MULTI_QUEUE | IFF_VNET_HDR));
  index_ = if_nametoindex(name.c_str());
  if (index_ == 0) throw_errno("cannot find the TAP device for `pass`");
}

// The kernel notes the receive queue plus one, and zero if the driver does not say.
void HostTap::keep_queue_numbers() const {
  const bpf_insn code[] = {
      {.code = BPF_LDX | BPF_MEM | BPF_W, .src_reg = BPF_REG_1, .off = offsetof(__sk_buff, queue_mapping)},
      {.code = BPF_JMP | BPF_JEQ | BPF_K, .off = 1},
      {.code = BPF_ALU | BPF_SUB | BPF_K, .imm = 1},
      {.code = BPF_JMP | BPF_EXIT}};
  const UniqueFd program(
      bpf_prog_load(BPF_PROG_TYPE_SOCKET_FILTER, "weir_queue", "", code, std::size(code), nullptr));
  const int descriptor = program.get();
  if (!program || ioctl(fd(0), TUNSETSTEERINGEBPF, &descriptor) != 0)
    throw_errno("cannot set up the queues of the TAP device");
}

// The workers would take whatever the host itself sent here for the real interface's traffic. XDP's frames
// bypass the qdisc.
void HostTap::silence() const {
  NetlinkRequest qdisc(RTM_NEWQDISC, NLM_F_CREATE | NLM_F_REPLACE);
  qdisc.put_header<tcmsg>() = {.tcm_ifindex = static_cast<int>(index_), .tcm_parent = TC_H_ROOT};
  mnl_attr_put_strz(qdisc.message(), TCA_KIND, "blackhole");
  if (!qdisc.send()) throw_errno("cannot give the TAP device its qdisc");
}

// The stack takes a frame as its own only if the TAP has the address that the frame was sent to.
void HostTap::set_address(const MacAddress& address) {
  if (address == address_) return;
  NetlinkRequest request(RTM_SETLINK, 0);
  request.put_header<ifinfomsg>().ifi_index = static_cast<int>(index_);
  mnl_attr_put(request.message(), IFLA_ADDRESS, address.size(), address.data());
  if (!request.send()) throw_errno("cannot set the address of the TAP device for `pass`");
  address_ = address;
}

void HostTap::bring_up(const Link& real) const {
  // Without a link-local address, no route leads into the TAP. A kernel without IPv6 refuses, which is as
  // good.
  NetlinkRequest quiet(RTM_SETLINK, 0);
  quiet.put_header<ifinfomsg>().ifi_index = static_cast<int>(index_);
  nlattr* families = mnl_attr_nest_start(quiet.message(), IFLA_AF_SPEC);
  nlattr* ipv6 = mnl_attr_nest_start(quiet.message(), AF_INET6);
  mnl_attr_put_u8(quiet.message(), IFLA_INET6_ADDR_GEN_MODE, IN6_ADDR_GEN_MODE_NONE);
  mnl_attr_nest_end(quiet.message(), ipv6);
  mnl_attr_nest_end(quiet.message(), families);
  static_cast<void>(quiet.send());

  NetlinkRequest up(RTM_SETLINK, 0);
  auto& header = up.put_header<ifinfomsg>();
  header.ifi_index = static_cast<int>(index_);
  header.ifi_flags = header.ifi_change = IFF_UP | IFF_NOARP;
  mnl_attr_put_u32(up.message(), IFLA_MTU, kTapMtu);
  mnl_attr_put_u32(up.message(), IFLA_TXQLEN, kTapQueueFrames);
  mnl_attr_put_str(up.message(), IFLA_IFALIAS, ("weir's pass verdict for " + real.name).c_str());
  if (!up.send()) throw_errno("cannot bring up the TAP device for `pass`");
}

// tc filter add dev TAP ingress u32 match u32 0 0 action mirred ingress redirect dev REAL
// Generic XDP leaves alone what mirred redirects, so the frame does not come round again.
void HostTap::redirect_to(unsigned real_index) {
  if (real_index == real_index_) return;
  NetlinkRequest qdisc(RTM_NEWQDISC, NLM_F_CREATE | NLM_F_EXCL);
  qdisc.put_header<tcmsg>() = {
      .tcm_ifindex = static_cast<int>(index_), .tcm_handle = kIngressHandle, .tcm_parent = TC_H_INGRESS};
  mnl_attr_put_strz(qdisc.message(), TCA_KIND, "ingress");

  NetlinkRequest filter(RTM_NEWTFILTER, NLM_F_CREATE | NLM_F_REPLACE);
  nlmsghdr* message = filter.message();
  filter.put_header<tcmsg>() = {.tcm_ifindex = static_cast<int>(index_),
                                .tcm_handle = kFilterHandle,
                                .tcm_parent = kIngressHandle,
                                .tcm_info = TC_H_MAKE(1U << 16, htons(ETH_P_ALL))};
  mnl_attr_put_strz(message, TCA_KIND, "u32");
  nlattr* options = mnl_attr_nest_start(message, TCA_OPTIONS);
  tc_u32_sel no_keys{};
  no_keys.flags = TC_U32_TERMINAL;
  mnl_attr_put(message, TCA_U32_SEL, sizeof no_keys, &no_keys);
  nlattr* actions = mnl_attr_nest_start(message, TCA_U32_ACT);
  nlattr* first_action = mnl_attr_nest_start(message, 1);
  mnl_attr_put_strz(message, TCA_ACT_KIND, "mirred");
  nlattr* action_options = mnl_attr_nest_start(message, TCA_ACT_OPTIONS);
  const tc_mirred redirect{.action = TC_ACT_STOLEN, .eaction = TCA_INGRESS_REDIR, .ifindex = real_index};
  mnl_attr_put(message, TCA_MIRRED_PARMS, sizeof redirect, &redirect);
  for (nlattr* nest : {action_options, first_action, actions, options}) mnl_attr_nest_end(message, nest);

  if ((real_index_ == 0 && !qdisc.send()) || !filter.send()) {
    throw_errno(
        "`pass` needs a tc filter on its TAP device (run `modprobe -a sch_ingress cls_u32 act_mirred`)");
  }
  real_index_ = real_index;
}

}  // namespace weir
