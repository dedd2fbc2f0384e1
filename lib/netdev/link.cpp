#include "weir/netdev/link.h"

#include <fmt/core.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <net/if_arp.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <memory>

#include "weir/base/error.h"
#include "weir/netdev/netlink.h"

namespace weir {
namespace {

constexpr size_t kLongestLinkName = 127;  // of an alternative name

template <class T>
T attribute_value(const nlattr* attribute) {
  T value{};
  std::memcpy(&value, mnl_attr_get_payload(attribute),
              std::min<size_t>(sizeof value, mnl_attr_get_payload_len(attribute)));
  return value;
}

int take_link_kind(const nlattr* attribute, void* target) {
  if (mnl_attr_get_type(attribute) == IFLA_INFO_KIND)
    static_cast<Link*>(target)->kind = mnl_attr_get_str(attribute);
  return MNL_CB_OK;
}

int take_link_attribute(const nlattr* attribute, void* target) {
  Link& link = *static_cast<Link*>(target);
  const uint16_t type = mnl_attr_get_type(attribute);
  if (type == IFLA_IFNAME) link.name = mnl_attr_get_str(attribute);
  if (type == IFLA_MTU) link.mtu = attribute_value<uint32_t>(attribute);
  if (type == IFLA_ADDRESS) link.address = attribute_value<MacAddress>(attribute);
  if (type == IFLA_MASTER) link.master = attribute_value<uint32_t>(attribute);
  if (type == IFLA_LINKINFO) mnl_attr_parse_nested(attribute, take_link_kind, target);
  if (type == IFLA_STATS64) {
    const auto stats = attribute_value<rtnl_link_stats64>(attribute);
    link.rx_missed = stats.rx_missed_errors + stats.rx_errors;
    link.rx_dropped = stats.rx_dropped;
    link.tx_dropped = stats.tx_dropped;
  }
  return MNL_CB_OK;
}

std::optional<Link> ask_for_link(NetlinkRequest& request) {
  Link link;
  const bool answered = request.send([&](const nlmsghdr& reply) {
    const auto& header = *static_cast<const ifinfomsg*>(mnl_nlmsg_get_payload(&reply));
    link.index = header.ifi_index;
    link.ethernet = header.ifi_type == ARPHRD_ETHER;
    link.up = (header.ifi_flags & IFF_UP) != 0;
    link.carrier = (header.ifi_flags & IFF_RUNNING) != 0;
    link.promiscuous = (header.ifi_flags & IFF_PROMISC) != 0;
    mnl_attr_parse(&reply, sizeof header, take_link_attribute, &link);
  });
  if (answered) return link;
  if (errno != ENODEV) throw_errno("cannot ask the kernel about an interface");
  return std::nullopt;
}

}  // namespace

std::optional<Link> read_link(const std::string& name) {
  if (name.size() > kLongestLinkName) return std::nullopt;
  NetlinkRequest request(RTM_GETLINK, 0);
  request.put_header<ifinfomsg>();
  mnl_attr_put_strz(request.message(), name.size() < IFNAMSIZ ? IFLA_IFNAME : IFLA_ALT_IFNAME, name.c_str());
  return ask_for_link(request);
}

std::optional<Link> read_link(unsigned index) {
  NetlinkRequest request(RTM_GETLINK, 0);
  request.put_header<ifinfomsg>().ifi_index = static_cast<int>(index);
  return ask_for_link(request);
}

std::vector<std::string> link_names() {
  using Entry = struct if_nameindex;
  const std::unique_ptr<Entry, decltype(&if_freenameindex)> list(if_nameindex(), if_freenameindex);
  std::vector<std::string> names;
  for (const Entry* entry = list.get(); entry != nullptr && entry->if_index != 0; ++entry) {
    names.emplace_back(entry->if_name);
  }
  return names;
}

std::string read_first_line(const std::filesystem::path& file) {
  std::string line;
  std::ifstream stream(file);
  std::getline(stream, line);
  return line;
}

std::optional<std::filesystem::path> sysfs_folder(const Link& link) {
  const std::filesystem::path folder = std::filesystem::path("/sys/class/net") / link.name;
  const MacAddress& mac = link.address;
  const std::string address = fmt::format("{:02x}:{:02x}:{:02x}:{:02x}:{:02x}:{:02x}", mac[0], mac[1], mac[2],
                                          mac[3], mac[4], mac[5]);
  if (read_first_line(folder / "ifindex") != std::to_string(link.index)) return std::nullopt;
  if (read_first_line(folder / "address") != address) return std::nullopt;
  return folder;
}

}  // namespace weir
