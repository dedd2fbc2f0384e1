#include "weir/netdev/xdp_features.h"

#include <linux/genetlink.h>

#include "weir/netdev/netlink.h"

namespace weir {
namespace {

// From <linux/netdev.h>, which is newer than Debian 12's headers.
constexpr uint8_t kNetdevGet = 1;
constexpr uint16_t kNetdevIfindex = 1;
constexpr uint16_t kNetdevXdpFeatures = 3;
constexpr uint64_t kNetdevRedirect = 2;
constexpr uint64_t kNetdevNdoXmit = 4;
constexpr uint64_t kNetdevZeroCopy = 8;

// The number, of up to eight bytes, in an attribute of the reply. Zero if there is none.
uint64_t ask_generic_netlink(NetlinkRequest& request, uint16_t attribute_type) {
  struct Answer {
    uint16_t type;
    uint64_t value;
  } answer{attribute_type, 0};
  const auto take = [](const nlattr* attribute, void* target) {
    Answer& wanted = *static_cast<Answer*>(target);
    if (mnl_attr_get_type(attribute) != wanted.type) return MNL_CB_OK;
    wanted.value = mnl_attr_get_payload_len(attribute) == sizeof(uint64_t) ? mnl_attr_get_u64(attribute)
                                                                           : mnl_attr_get_u16(attribute);
    return MNL_CB_OK;
  };
  const auto parse = [&](const nlmsghdr& reply) {
    mnl_attr_parse(&reply, sizeof(genlmsghdr), take, &answer);
  };
  return request.send(parse) ? answer.value : 0;
}

uint16_t find_netdev_family() {
  NetlinkRequest request(GENL_ID_CTRL, 0, NETLINK_GENERIC);
  request.put_header<genlmsghdr>() = {.cmd = CTRL_CMD_GETFAMILY, .version = 1};
  mnl_attr_put_strz(request.message(), CTRL_ATTR_FAMILY_NAME, "netdev");
  return static_cast<uint16_t>(ask_generic_netlink(request, CTRL_ATTR_FAMILY_ID));
}

std::optional<uint64_t> read_xdp_features(unsigned interface_index) {
  static const uint16_t family = find_netdev_family();
  if (family == 0) return std::nullopt;
  NetlinkRequest request(family, 0, NETLINK_GENERIC);
  request.put_header<genlmsghdr>() = {.cmd = kNetdevGet, .version = 1};
  mnl_attr_put_u32(request.message(), kNetdevIfindex, interface_index);
  return ask_generic_netlink(request, kNetdevXdpFeatures);
}

}  // namespace

std::optional<XdpSupport> read_xdp_support(unsigned interface_index) {
  const std::optional<uint64_t> features = read_xdp_features(interface_index);
  if (!features) return std::nullopt;
  return XdpSupport{(*features & kNetdevRedirect) != 0, (*features & kNetdevZeroCopy) != 0};
}

bool takes_xdp_frames(unsigned interface_index) {
  return (read_xdp_features(interface_index).value_or(0) & kNetdevNdoXmit) != 0;
}

}  // namespace weir
