#include "weir/netdev/host_tap.h"

#include <arpa/inet.h>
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
constexpr uint32_t kIngressHandle = TC_H_MAKE(TC_H_INGRESS, 0);

}  // namespace

HostTap::HostTap(const Link& real, unsigned writers) {
  open_queues(writers);
  set_address(real.address);
  redirect_to(real.index);
  bring_up(real);
}

void HostTap::open_queues(unsigned count) {
  ifreq request{};
  kTapNames.copy(request.ifr_name, IFNAMSIZ - 1);
  request.ifr_flags = IFF_TAP | IFF_NO_PI | IFF_MULTI_QUEUE;
  while (queues_.size() < count) {
    const UniqueFd& queue = queues_.emplace_back(open("/dev/net/tun", O_RDWR | O_NONBLOCK | O_CLOEXEC));
    if (!queue || ioctl(queue.get(), TUNSETIFF, &request) != 0) {
      throw_errno("`pass` needs a TAP device (run `modprobe tun`, or give the container /dev/net/tun)");
    }
  }
  index_ = if_nametoindex(request.ifr_name);
  if (index_ == 0) throw_errno("cannot find the TAP device for `pass`");
}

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
  mnl_attr_put_str(up.message(), IFLA_IFALIAS, ("weir's pass verdict for " + real.name).c_str());
  if (!up.send()) throw_errno("cannot bring up the TAP device for `pass`");
}

// tc filter add dev TAP ingress u32 match u32 0 0 action mirred ingress redirect dev REAL
// Generic XDP leaves alone what mirred redirects, so the frame does not come round again.
void HostTap::redirect_to(unsigned real_index) const {
  NetlinkRequest qdisc(RTM_NEWQDISC, NLM_F_CREATE | NLM_F_EXCL);
  qdisc.put_header<tcmsg>() = {
      .tcm_ifindex = static_cast<int>(index_), .tcm_handle = kIngressHandle, .tcm_parent = TC_H_INGRESS};
  mnl_attr_put_strz(qdisc.message(), TCA_KIND, "ingress");

  NetlinkRequest filter(RTM_NEWTFILTER, NLM_F_CREATE | NLM_F_EXCL);
  nlmsghdr* message = filter.message();
  filter.put_header<tcmsg>() = {.tcm_ifindex = static_cast<int>(index_),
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

  if (!qdisc.send() || !filter.send()) {
    throw_errno(
        "`pass` needs a tc filter on its TAP device (run `modprobe -a sch_ingress cls_u32 act_mirred`)");
  }
}

}  // namespace weir
