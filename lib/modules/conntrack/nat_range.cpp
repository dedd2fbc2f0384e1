#include "weir/modules/conntrack/nat_range.h"

namespace weir::conntrack {
namespace {

constexpr uint32_t kMostChoices = 512;
constexpr uint32_t kMostPortsOfAddress = 256;
constexpr uint32_t kLowestSparePort = 1024;
// Primes above any number of ports, so that the multiples of each visit them all. With only one, ports that
// are taken would form long runs.
constexpr uint64_t kPortStrides[] = {2654435761, 2038074743, 179424673, 32452843,
                                     15485863,   1299709,    104729,    65537};
constexpr KeyedHash kOpenHash({0x9e3779b97f4a7c15, 0xbf58476d1ce4e5b9, 0x94d049bb133111eb, 0xd6e8feb86659fd93,
                               0xca5a826395121157, 0xff51afd7ed558ccd, 0xc4ceb9fe1a85ec53,
                               0x2545f4914f6cdd1d});

}  // namespace

NatChoices::NatChoices(const NatRange& range, Side side, const Tuple& arrived, const Tuple& from,
                       uint64_t secret) noexcept
    : range_(range), side_(side), arrived_(arrived), from_(from), secret_(secret) {
  if (range.addresses > 1) {
    const Tuple client = make_tuple(arrived.is_ipv6(), 0, arrived.address(kSource), 0, {}, 0);
    address_start_ = static_cast<uint32_t>(hash_tuple(client, kOpenHash) % range.addresses);
  }
  if (from.has_movable_port(side) && (range.ports != 0 || side == kSource)) {
    first_port_ = range.ports != 0 ? range.first_port : kLowestSparePort;
    ports_ = range.ports != 0 ? range.ports : 65536 - kLowestSparePort;
    keeps_port_ = range.allows_port(arrived.port(side));
  }
  for_each_address_ = std::min(ports_, kMostPortsOfAddress) + (keeps_port_ ? 1 : 0);
}

void NatChoices::at_address(uint32_t place, Tuple& choice) const noexcept {
  choice = from_;
  choice.set_port(side_, arrived_.port(side_));
  if (range_.addresses == 1) choice.set_address(side_, range_.first_address);
  if (range_.addresses <= 1) return;
  const FieldValue first = address_number(range_.first_address, from_.is_ipv6());
  choice.set_address(side_,
                     address_words(first + (address_start_ + place) % range_.addresses, from_.is_ipv6()));
}

bool NatChoices::next(Tuple& choice) noexcept {
  if (tried_ == 0 && keeps_port_) {
    ++tried_;
    preferred(choice);
    return true;
  }
  const uint32_t address = tried_ / for_each_address_;
  const uint32_t port = tried_ % for_each_address_;
  if (tried_ == kMostChoices || address >= std::max(range_.addresses, 1U)) return false;
  ++tried_;
  at_address(address, choice);
  if (port == 0 && keeps_port_) return true;
  Tuple key = arrived_;
  if (side_ == kSource) {
    key.set_address(kDestination, {});
    key.set_port(kDestination, 0);
  }
  const uint64_t hashed = kOpenHash(hash_tuple(key, kOpenHash) ^ secret_, secret_);
  const uint64_t place = (hashed >> 32) + port * kPortStrides[hashed % std::size(kPortStrides)];
  choice.set_port(side_, first_port_ + static_cast<uint32_t>(place % ports_));
  return true;
}

}  // namespace weir::conntrack
