#include "weir/modules/balancer/watch/announcer.h"

#include <fcntl.h>
#include <linux/if_tun.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <sys/ioctl.h>

#include <cerrno>

#include "weir/base/error.h"
#include "weir/netdev/netlink.h"

namespace weir::balance {

void Announcer::show(const SignalSpec& signal, const std::set<Address>& addresses) {
  const auto close_device = [this] {
    device_ = UniqueFd();
    shown_.clear();
  };
  if (signal.iface != signal_.iface || signal.table != signal_.table || has_lost_routes()) close_device();
  signal_ = signal;
  for (auto address = shown_.begin(); address != shown_.end();) {
    if (addresses.contains(*address)) {
      ++address;
    } else if (change_route(RTM_DELROUTE, 0, *address)) {
      address = shown_.erase(address);
    } else {
      close_device();  // which cannot fail to withdraw it
      break;
    }
  }
  if (!device_ && !addresses.empty()) open_device();
  for (const Address& address : addresses) {
    if (shown_.contains(address)) continue;
    if (!change_route(RTM_NEWROUTE, NLM_F_CREATE | NLM_F_REPLACE, address)) {
      const int cause = errno;
      if (shown_.empty()) close_device();  // it may be gone or down, and the next try makes a new one
      errno = cause;
      throw_errno("cannot add a route for " + address.text());
    }
    shown_.insert(address);
  }
}

void Announcer::open_device() {
  UniqueFd device(open("/dev/net/tun", O_RDWR | O_CLOEXEC));
  // One that was there before would outlast this process.
  ifreq about{};
  about.ifr_flags = static_cast<short>(IFF_TUN | IFF_NO_PI | IFF_TUN_EXCL);
  signal_.iface.copy(about.ifr_name, IFNAMSIZ - 1);
  if (!device || ioctl(device.get(), TUNSETIFF, &about) != 0)
    throw_errno("cannot make the interface " + signal_.iface);
  ifindex_ = if_nametoindex(about.ifr_name);

  NetlinkRequest request(RTM_NEWLINK, 0);
  auto& link = request.put_header<ifinfomsg>();
  link.ifi_index = static_cast<int>(ifindex_);
  link.ifi_flags = link.ifi_change = IFF_UP;
  if (!request.send()) throw_errno("cannot bring up " + signal_.iface);
  device_ = std::move(device);
}

// Someone may flush the table, or take the device down or away. One address of each family tells.
bool Announcer::has_lost_routes() const {
  const auto is_lost = [this](const Address& address) {
    return change_route(RTM_NEWROUTE, NLM_F_CREATE | NLM_F_EXCL, address) || errno == ENODEV ||
           errno == ENETDOWN;
  };
  return !shown_.empty() && (is_lost(*shown_.begin()) || is_lost(*shown_.rbegin()));
}

bool Announcer::change_route(uint16_t request_type, uint16_t flags, const Address& address) const {
  NetlinkRequest request(request_type, flags);
  auto& route = request.put_header<rtmsg>();
  route.rtm_family = address.ipv6 ? AF_INET6 : AF_INET;
  route.rtm_dst_len = address.ipv6 ? 128 : 32;
  route.rtm_protocol = RTPROT_STATIC;
  route.rtm_scope = address.ipv6 ? RT_SCOPE_UNIVERSE : RT_SCOPE_LINK;
  route.rtm_type = RTN_UNICAST;
  const std::string bytes = address.wire();
  mnl_attr_put(request.message(), RTA_DST, bytes.size(), bytes.data());
  mnl_attr_put_u32(request.message(), RTA_OIF, ifindex_);
  mnl_attr_put_u32(request.message(), RTA_TABLE, signal_.table);
  return request.send();
}

}  // namespace weir::balance
