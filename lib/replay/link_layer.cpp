#include "weir/replay/link_layer.h"

#include <fmt/core.h>
#include <pcap/pcap.h>

#include <algorithm>

#include "weir/base/error.h"

namespace weir {
namespace {

constexpr uint32_t kLinkCooked = 113;
constexpr uint32_t kLinkCookedV2 = 276;
constexpr uint32_t kLinkIpv4 = 228;
constexpr uint32_t kLinkIpv6 = 229;

// Old files have their system's own number, 12 or 14.
bool is_raw_ip(uint32_t link_type) {
  return link_type == 101 || link_type == 12 || link_type == 14 || link_type == kLinkIpv4 ||
         link_type == kLinkIpv6;
}

// Where a cooked header keeps each part. The two one-byte values are the low bytes of wider ones in
// version 1.
struct CookedLayout {
  size_t size, protocol, direction, address_size, address;
};

void put_ether_type(char* header, size_t type) {
  header[12] = static_cast<char>(type >> 8);
  header[13] = static_cast<char>(type);
}

void convert_cooked(const CookedLayout& layout, Bytes& frame) {
  constexpr char kToBroadcast = 1;
  constexpr char kToMulticast = 2;
  constexpr size_t kLongestLengthField = 1500;
  if (frame.size() < layout.size) return frame.clear();
  char header[14] = {};
  if (frame[layout.direction] == kToBroadcast) std::fill_n(header, 6, '\xff');
  if (frame[layout.direction] == kToMulticast) header[0] = 1;
  if (frame[layout.address_size] == 6) frame.copy(header + 6, 6, layout.address);
  // Low numbers stand for 802.2 and the like, which have a length where others have a type.
  const size_t protocol = load_be16(frame.data() + layout.protocol);
  put_ether_type(header,
                 protocol >= 0x600 ? protocol : std::min(frame.size() - layout.size, kLongestLengthField));
  frame.replace(0, layout.size, header, sizeof header);
}

}  // namespace

void require_known_link_type(uint32_t link_type) {
  if (link_type == kLinkEthernet || link_type == kLinkCooked || link_type == kLinkCookedV2 ||
      is_raw_ip(link_type))
    return;
  const char* const name = pcap_datalink_val_to_name(static_cast<int>(link_type));
  const char* const description = pcap_datalink_val_to_description(static_cast<int>(link_type));
  throw InputError(fmt::format("the link type is {}{}; weir reads Ethernet, Linux cooked and raw IP captures",
                               link_type,
                               name == nullptr ? "" : fmt::format(", {} ({})", name, description)));
}

void convert_to_ethernet(uint32_t link_type, Bytes& frame) {
  if (link_type == kLinkCooked) return convert_cooked({16, 14, 1, 5, 6}, frame);
  if (link_type == kLinkCookedV2) return convert_cooked({20, 0, 10, 11, 12}, frame);
  if (!is_raw_ip(link_type)) return;
  const bool says_six = !frame.empty() && static_cast<uint8_t>(frame[0]) >> 4 == 6;
  char header[14] = {};
  put_ether_type(header, link_type == kLinkIpv6 || (link_type != kLinkIpv4 && says_six) ? 0x86dd : 0x0800);
  frame.insert(0, header, sizeof header);
}

}  // namespace weir
