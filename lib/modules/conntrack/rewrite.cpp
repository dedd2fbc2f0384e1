#include "weir/modules/conntrack/rewrite.h"

#include "weir/packet/first_fragment.h"
#include "weir/packet/icmp_quote.h"

namespace weir::conntrack {
namespace {

constexpr unsigned kIcmpIdentifier = 4;

// Each change to the quote, its checksums too, is a change to the ICMP message around it.
class QuoteEditor {
 public:
  QuoteEditor(HeaderEditor& outer, const Quote& quote)
      : outer_(outer), icmp_(outer.transport()), quote_(quote) {}

  void rewrite(Side side, const Tuple& quoted) {
    const bool ipv6 = quoted.is_ipv6();
    const AddressWords address = quoted.address(side);
    const uint32_t address_at = IcmpQuote::kNetwork + (ipv6 ? 8 + 16 * side : 12 + 4 * side);
    Checksum changes;
    for (unsigned part = 0; part < (ipv6 ? 4 : 1); ++part) {
      put(address_at + 4 * part, address[part] >> 16, changes);
      put(address_at + 4 * part + 2, address[part] & 0xffff, changes);
    }
    if (!ipv6) update(IcmpQuote::kNetwork + 10, changes, false);

    const bool is_udp = quoted.protocol() == IPPROTO_UDP || quoted.protocol() == IPPROTO_UDPLITE;
    if (!quoted.is_tcp() && !is_udp && !quoted.is_icmp() && quoted.protocol() != IPPROTO_DCCP) return;
    // ICMP has no pseudo-header, and under a source route the pseudo-header holds the last hop.
    if ((quoted.is_icmp() && !ipv6) ||
        (side == kDestination &&
         is_source_routed(icmp_ + IcmpQuote::kNetwork, quote_.transport - IcmpQuote::kNetwork))) {
      changes = {};
    }
    if (quoted.has_movable_port(side))
      put(quote_.transport + (quoted.is_icmp() ? kIcmpIdentifier : 2 * side), quoted.port(side), changes);
    update(quote_.transport + (quoted.is_tcp() ? 16 : quoted.is_icmp() ? 2 : 6), changes, is_udp);
  }

 private:
  void put(uint32_t at, uint32_t value, Checksum& changes) {
    changes.change(load_be16(icmp_ + at), value);
    outer_.set_transport_half(at, value);
  }

  void update(uint32_t at, const Checksum& changes, bool is_udp) {
    if (at + 2 > quote_.end) return;
    uint8_t field[2] = {icmp_[at], icmp_[at + 1]};
    is_udp ? changes.update_for_udp(field) : changes.update(field);
    outer_.set_transport_half(at, load_be16(field));
  }

  HeaderEditor& outer_;
  const uint8_t* const icmp_;
  const Quote quote_;
};

}  // namespace

void rewrite_side(Burst& burst, unsigned packet, const Reading& reading, Side side,
                  const Tuple& to) noexcept {
  HeaderEditor headers(burst, packet);
  const AddressWords address = to.address(side);
  if (reading.shape == Shape::Error) {
    // An error from a router behind the translation takes the public address too, and so shows no other.
    if (reading.tuple.address(side) != address) headers.set_address(side, address);
    return QuoteEditor(headers, reading.quote).rewrite(opposite(side), to.inverse());
  }
  if (to.is_ipv6() ? headers.address(side) != address : headers.address(side)[0] != address[0])
    headers.set_address(side, address);
  if (!to.has_movable_port(side)) return;
  if (reading.shape == Shape::LaterFragment) {
    // Later stages match it by the ports that its first fragment has by then.
    FirstFragment* const first = first_fragment_of(burst, packet);
    if (first != nullptr && !to.is_icmp()) store_be16(first->start + size_t{2} * side, to.port(side));
    return;
  }
  if (to.is_icmp()) return headers.set_transport_half(kIcmpIdentifier, to.port(side));
  static_cast<void>(headers.set_port(side, to.port(side)));  // only SCTP can fail
}

}  // namespace weir::conntrack
