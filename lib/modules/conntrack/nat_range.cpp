#include "weir/modules/conntrack/nat_range.h"

namespace weir::conntrack {
namespace {

constexpr uint32_t kMostChoices = 512;
constexpr uint32_t kMostPortsOfAddress = 256;
constexpr uint32_t kLowestSparePort = 1024;
// A prime above any number of ports, so that its multiples visit them all, and jump over runs that are taken.
constexpr uint64_t kPortStride = 2654435761;
constexpr KeyedHash kOpenHash({0x9e3779b97f4a7c15, 0xbf58476d1ce4e5b9, 0x94d049bb133111eb, 0xd6e8feb86659fd93,
                               0xca5a826395121157, 0xff51afd7ed558ccd, 0xc4ceb9fe1a85ec53,
                               0x2545f4914f6cdd1d});

}  // namespace

NatChoices::NatChoices(const NatRange& range, Side side, const Tuple& arrived, const Tuple& from) noexcept
    : range_(range), side_(side), from_(from) {
  if (range.addresses > 1) {
    const Tuple client = make_tuple(arrived.is_ipv6(), 0, arrived.address(kSource), 0, {}, 0);
    address_start_ = static_cast<uint32_t>(hash_tuple(client, kOpenHash) % range.addresses);
  }
  if (!from.has_movable_port(side)) {
    range_.ports = 0;
  } else if (range.ports != 0) {
    keeps_port_ = from.port(side) - range.first_port < range.ports;
  } else if (side == kSource) {
    range_.first_port = kLowestSparePort;
    range_.ports = 65536 - kLowestSparePort;
  }
  if (range_.ports != 0) port_start_ = static_cast<uint32_t>(hash_tuple(arrived, kOpenHash) % range_.ports);
}

bool NatChoices::next(Tuple& choice) noexcept {
  const uint32_t for_each_address = std::min(range_.ports, kMostPortsOfAddress) + (keeps_port_ ? 1 : 0);
  const uint32_t address = tried_ / for_each_address;
  const uint32_t port = tried_ % for_each_address;
  if (tried_ == kMostChoices || address >= std::max(range_.addresses, 1U)) return false;
  ++tried_;
  choice = from_;
  if (range_.addresses != 0) {
    const FieldValue first = address_number(range_.first_address, from_.is_ipv6());
    choice.set_address(side_,
                       address_words(first + (address_start_ + address) % range_.addresses, from_.is_ipv6()));
  }
  if (port != 0 || !keeps_port_) {
    choice.set_port(
        side_, range_.first_port + static_cast<uint32_t>((port_start_ + port * kPortStride) % range_.ports));
  }
  return true;
}

}  // namespace weir::conntrack
