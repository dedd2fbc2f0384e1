#include "weir/modules/conntrack/mappings.h"

namespace weir::conntrack {
namespace {

constexpr Tick kStandingClock = 1;

// Most sockets of a busy gateway have several connections, or share ports. So this is smaller than their
// table, and its index is denser, except where both are small anyway.
constexpr uint32_t kFewMappings = 1U << 16;
uint32_t mappings_for(uint32_t connections) {
  // One more for each worker's claim that waits for an eviction.
  return std::max(connections / 2, std::min(connections, kFewMappings) + kMaxBurst);
}
uint32_t mapping_buckets_for(uint32_t connections) {
  return std::max(connections / 8, std::min(connections, kFewMappings));
}

// The destination port tells the two kinds of key apart.
Tuple outside_key(const Tuple& leaving) {
  Tuple key{.ports = leaving.ports & 0xffff0000, .kind = leaving.kind & (tag::kProtocol | Tuple::kIpv6)};
  for (unsigned part = 0; part < 4; ++part) key.addresses[part] = leaving.addresses[part] >> 32 << 32;
  return key;
}
Tuple inside_key(const Tuple& arrived, const Tuple& leaving) {
  Tuple key = outside_key(arrived);
  key.ports |= 1;
  for (unsigned part = 0; part < 4; ++part) key.addresses[part] |= leaving.addresses[part] >> 32;
  return key;
}

}  // namespace

Mappings::Mappings(uint32_t connections)
    : table_(mappings_for(connections), 1, nullptr, mapping_buckets_for(connections)) {}

void Mappings::prefetch(const Tuple& arrived, const Tuple& leaving) const noexcept {
  table_.hash(inside_key(arrived, leaving));
}

std::optional<uint32_t> Mappings::port_of(const Tuple& arrived, const Tuple& leaving) const noexcept {
  Table::Hit hit;
  if (!table_.find(inside_key(arrived, leaving), kStandingClock, hit)) return std::nullopt;
  return hit.other.port(kSource);
}

std::optional<Mappings::Owner> Mappings::owner_of(const Tuple& leaving) const noexcept {
  Table::Hit hit;
  if (!table_.find(outside_key(leaving), kStandingClock, hit)) return std::nullopt;
  return Owner{hit.other.address(kSource), hit.other.port(kSource),
               static_cast<PortIndex>(hit.traits >> trait::kNoteShift)};
}

unsigned Mappings::filter_bit(const Tuple& tuple, Side side) noexcept {
  const auto& [first, second, third, fourth] = tuple.addresses;
  const auto folded = static_cast<uint32_t>((first ^ second ^ third ^ fourth) >> (side == kSource ? 32 : 0));
  return folded * 0x9e3779b1U >> (32 - kFilterBits);
}

bool Mappings::may_be_outside(const Tuple& tuple, Side side) const noexcept {
  const unsigned bit = filter_bit(tuple, side);
  return (outside_addresses_[bit / 64].load(std::memory_order_relaxed) >> bit % 64 & 1) != 0;
}

Mappings::Claim Mappings::claim(const Tuple& arrived, const Tuple& leaving, PortIndex in_port) noexcept {
  if (!may_be_outside(leaving, kSource)) {
    const unsigned bit = filter_bit(leaving, kSource);
    outside_addresses_[bit / 64].fetch_or(uint64_t{1} << bit % 64);
  }
  const Connection mapping{inside_key(arrived, leaving), outside_key(leaving), progress::kConfirmed, 1,
                           Traits{in_port} << trait::kNoteShift};
  TableCounters unread;
  // It goes round again only if another thread has just ended the mapping.
  for (;;) {
    const Table::Insertion result = table_.insert(mapping, kStandingClock, unread);
    if (result == Table::Insertion::Done) return Claim::Held;
    if (result == Table::Insertion::Full) return Claim::Full;
    if (result == Table::Insertion::ReplyTaken) return Claim::Taken;
    Table::Hit hit;
    if (!table_.find(mapping.original, kStandingClock, hit)) continue;
    if (hit.other != mapping.reply) return Claim::Taken;
    if (table_.add_user(hit.handle)) return Claim::Held;
  }
}

void Mappings::release(const Tuple& leaving) noexcept {
  if (Table::Hit hit; table_.find(outside_key(leaving), kStandingClock, hit)) table_.remove_user(hit.handle);
}

}  // namespace weir::conntrack
