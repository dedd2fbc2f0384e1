#include "weir/netdev/link.h"

#include <fmt/core.h>
#include <net/if.h>
#include <net/if_arp.h>

#include <linux/if.h>
#include <linux/if_bonding.h>
#include <linux/ipv6.h>
#include <linux/rtnetlink.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>

#include "weir/base/bytes.h"
#include "weir/base/error.h"
#include "weir/netdev/attributes.h"
#include "weir/netdev/netlink.h"

namespace weir {
namespace {

constexpr size_t kLongestLinkName = 127;  // of an alternative name

unsigned ipv6_mtu_in(const nlattr* families) {
  uint32_t mtu = 0;
  for_each_nested(families, [&](uint16_t family, const nlattr* nest) {
    if (family != AF_INET6) return;
    for_each_nested(nest, [&](uint16_t type, const nlattr* value) {
      if (type == IFLA_INET6_CONF)
        mtu = attribute_value<std::array<uint32_t, DEVCONF_MTU6 + 1>>(value).back();
    });
  });
  return mtu;
}

// The kernel sends each kind ahead of its data.
void take_link_info(const nlattr* info, Link& link) {
  bool in_bond = false;
  for_each_nested(info, [&](uint16_t part, const nlattr* nest) {
    if (part == IFLA_INFO_KIND) link.kind = mnl_attr_get_str(nest);
    if (part == IFLA_INFO_SLAVE_KIND) in_bond = std::string_view(mnl_attr_get_str(nest)) == "bond";
    if (part == IFLA_INFO_DATA && link.kind == "bond") {
      for_each_nested(nest, [&](uint16_t type, const nlattr* value) {
        if (type == IFLA_BOND_MODE) link.bond_mode = mnl_attr_get_u8(value);
      });
    }
    if (part == IFLA_INFO_DATA && link.kind == "vlan") {
      for_each_nested(nest, [&](uint16_t type, const nlattr* value) {
        if (type == IFLA_VLAN_ID) link.vlan_tag |= mnl_attr_get_u16(value);
        if (type == IFLA_VLAN_PROTOCOL)
          link.vlan_tag |= uint32_t{load_be16(mnl_attr_get_payload(value))} << 16;
      });
    }
    if (part == IFLA_INFO_SLAVE_DATA && in_bond) {
      for_each_nested(nest, [&](uint16_t type, const nlattr* value) {
        if (type == IFLA_BOND_SLAVE_STATE) link.standby = mnl_attr_get_u8(value) != BOND_STATE_ACTIVE;
        if (type == IFLA_BOND_SLAVE_MII_STATUS) link.member_down = mnl_attr_get_u8(value) != BOND_LINK_UP;
      });
    }
  });
}

Link parse_link(const nlmsghdr& reply) {
  const auto& header = header_of<ifinfomsg>(reply);
  Link link{.index = static_cast<unsigned>(header.ifi_index),
            .ethernet = header.ifi_type == ARPHRD_ETHER,
            .up = (header.ifi_flags & IFF_UP) != 0,
            // IFF_RUNNING may follow the carrier a second late.
            .carrier = (header.ifi_flags & IFF_LOWER_UP) != 0,
            .promiscuous = (header.ifi_flags & IFF_PROMISC) != 0,
            .no_arp = (header.ifi_flags & IFF_NOARP) != 0};
  bool parent_is_elsewhere = false;
  for_each_attribute<ifinfomsg>(reply, [&](uint16_t type, const nlattr* attribute) {
    if (type == IFLA_LINK) link.parent = attribute_value<uint32_t>(attribute);
    if (type == IFLA_LINK_NETNSID) parent_is_elsewhere = true;
    if (type == IFLA_AF_SPEC) link.ipv6_mtu = ipv6_mtu_in(attribute);
    if (type == IFLA_IFNAME) link.name = mnl_attr_get_str(attribute);
    if (type == IFLA_MTU) link.mtu = attribute_value<uint32_t>(attribute);
    if (type == IFLA_ADDRESS) link.address = attribute_value<MacAddress>(attribute);
    if (type == IFLA_MASTER) link.master = attribute_value<uint32_t>(attribute);
    if (type == IFLA_LINKINFO) take_link_info(attribute, link);
    if (type == IFLA_STATS64) {
      const auto stats = attribute_value<rtnl_link_stats64>(attribute);
      link.rx_missed = stats.rx_missed_errors + stats.rx_errors;
      link.rx_dropped = stats.rx_dropped;
      link.tx_dropped = stats.tx_dropped;
    }
  });
  if (parent_is_elsewhere) link.parent = 0;
  return link;
}

std::optional<Link> ask_for_link(NetlinkRequest& request) {
  Link link;
  if (request.send([&](const nlmsghdr& reply) { link = parse_link(reply); })) return link;
  if (errno != ENODEV) throw_errno("cannot ask the kernel about an interface");
  return std::nullopt;
}

// A master of 0 stands for any.
std::vector<Link> dump_links(unsigned master) {
  for (;;) {
    NetlinkRequest request(RTM_GETLINK, NLM_F_DUMP);
    request.put_header<ifinfomsg>();
    if (master != 0) mnl_attr_put_u32(request.message(), IFLA_MASTER, master);
    std::vector<Link> links;
    if (request.send([&](const nlmsghdr& reply) { links.push_back(parse_link(reply)); })) {
      std::sort(links.begin(), links.end(), [](const Link& a, const Link& b) { return a.index < b.index; });
      return links;
    }
    // EINTR says that the links changed during the dump.
    if (errno != EINTR) throw_errno("cannot list the interfaces");
  }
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

std::vector<Link> all_links() { return dump_links(0); }
std::vector<Link> members_of(unsigned master) { return dump_links(master); }

std::vector<std::string> link_names() {
  std::vector<std::string> names;
  for (const Link& link : all_links()) names.push_back(link.name);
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
