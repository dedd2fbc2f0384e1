#include "weir/modules/flowspec/receiver/bgp.h"

namespace weir::flowspec {
namespace {

constexpr uint8_t kBgpVersion = 4;
constexpr uint8_t kCapabilitiesParameter = 2;
constexpr uint16_t kAsTrans = 23456;

enum Capability : uint8_t {
  kMultiprotocol = 1,
  kRouteRefresh = 2,
  kExtendedMessage = 6,
  kGracefulRestart = 64,
  kFourByteAs = 65
};

Bytes tagged(uint8_t tag, ByteView value = {}) {
  return encode_number(tag, 1) + encode_number(value.size(), 1) + Bytes(value);
}

// With a reserved byte between the two, or without.
Bytes encode_family(Family family, bool reserved) {
  return encode_number(static_cast<uint8_t>(family.afi), 2) +
         encode_number(static_cast<uint8_t>(family.safi), reserved ? 2 : 1);
}

void read_capabilities(ByteView bytes, Open& open) {
  for (FieldReader list(bytes, Fault::BadOpen); !list.empty();) {
    const uint32_t code = list.number(1);
    FieldReader value(list.bytes(list.number(1)), Fault::BadOpen);
    if (code == kMultiprotocol) {
      const uint32_t afi = value.number(2);
      if (const auto family = make_family(afi, value.number(2) & 0xff)) open.families.insert(*family);
    } else if (code == kFourByteAs) {
      open.four_byte_as = true;
      open.as = value.number(4);
    }
    open.route_refresh |= code == kRouteRefresh;
    open.long_messages |= code == kExtendedMessage;
  }
}

Bytes encode_attribute(uint8_t flags, attribute::Type type, ByteView value) {
  const bool is_long = value.size() > UINT8_MAX;
  return encode_number(flags | (is_long ? attribute::kLongLength : 0), 1) + encode_number(type, 1) +
         encode_number(value.size(), is_long ? 2 : 1) + Bytes(value);
}

Bytes make_update(ByteView attributes) {
  return make_message(MessageType::Update, encode_number(attributes.size(), 4) + Bytes(attributes));
}

}  // namespace

Bytes BgpError::notification() const {
  constexpr size_t kMostData = kLongestPlainMessage - kHeaderBytes - 2;
  return make_message(MessageType::Notification,
                      encode_number(static_cast<uint16_t>(fault_), 2) + data_.substr(0, kMostData));
}

ByteView FieldReader::bytes(size_t size) {
  if (rest_.size() < size) throw BgpError(fault_, "a length points past the end of its field");
  const ByteView taken = rest_.substr(0, size);
  rest_.remove_prefix(size);
  return taken;
}

uint32_t FieldReader::number(size_t size) {
  uint32_t value = 0;
  for (const char byte : bytes(size)) value = value << 8 | static_cast<uint8_t>(byte);
  return value;
}

Bytes encode_number(FieldValue value, size_t size) {
  Bytes out(size, '\0');
  for (size_t i = size; i-- != 0; value >>= 8) out[i] = static_cast<char>(value);
  return out;
}

Bytes make_message(MessageType type, ByteView body) {
  return Bytes(kMarkerBytes, '\xff') + encode_number(kHeaderBytes + body.size(), 2) +
         static_cast<char>(type) + Bytes(body);
}

Open Open::read(ByteView body) {
  FieldReader in(body, Fault::BadOpen);
  if (in.number(1) != kBgpVersion)
    throw BgpError(Fault::BadVersion, "the peer does not speak BGP 4", encode_number(kBgpVersion, 2));
  Open open;
  open.as = in.number(2);
  open.hold_seconds = in.number(2);
  open.router_id = in.number(4);
  size_t size = in.number(1);
  // RFC 9072 has lengths of two bytes.
  const bool extended = size != 0 && in.rest().starts_with('\xff');
  if (extended) size = in.number(3) & 0xffff;
  for (FieldReader parameters(in.bytes(size), Fault::BadOpen); !parameters.empty();) {
    if (parameters.number(1) != kCapabilitiesParameter)
      throw BgpError(Fault::UnknownParameter, "the peer's OPEN has an unknown parameter");
    read_capabilities(parameters.bytes(parameters.number(extended ? 2 : 1)), open);
  }
  if (!in.empty()) throw BgpError(Fault::BadOpen, "the peer's OPEN is longer than its parameters");
  if (open.as == 0) throw BgpError(Fault::BadAs, "the peer's AS is 0");
  if (open.router_id == 0) throw BgpError(Fault::BadIdentifier, "the peer's router id is 0");
  if (open.hold_seconds == 1 || open.hold_seconds == 2)
    throw BgpError(Fault::BadHoldTime, "the peer's hold time is under 3 s");
  return open;
}

Bytes Open::message() const {
  // Graceful restart for no family: the peer then marks the end of its routes, and keeps none of ours.
  Bytes capabilities = tagged(kGracefulRestart, encode_number(0, 2));
  for (const Family family : families) capabilities += tagged(kMultiprotocol, encode_family(family, true));
  if (four_byte_as) capabilities += tagged(kFourByteAs, encode_number(as, 4));
  if (route_refresh) capabilities += tagged(kRouteRefresh);
  if (long_messages) capabilities += tagged(kExtendedMessage);
  const Bytes parameters = tagged(kCapabilitiesParameter, capabilities);
  return make_message(MessageType::Open, encode_number(kBgpVersion, 1) +
                                             encode_number(as > UINT16_MAX ? kAsTrans : as, 2) +
                                             encode_number(hold_seconds, 2) + encode_number(router_id, 4) +
                                             encode_number(parameters.size(), 1) + parameters);
}

std::optional<Family> make_family(uint32_t afi, uint32_t safi) {
  if (afi != 1 && afi != 2) return std::nullopt;
  return Family{static_cast<Afi>(afi), static_cast<Safi>(safi)};
}

Bytes make_route_refresh(Family family) {
  return make_message(MessageType::RouteRefresh, encode_family(family, true));
}

OwnRoute OwnRoute::discard(ByteView flow) {
  const size_t size = flow.size() - 1;
  return {{afi_of(flow), Safi::Flow},
          (size < 0xf0 ? encode_number(size, 1) : encode_number(0xf000 | size, 2)) + Bytes(flow.substr(1))};
}

OwnRoute OwnRoute::blackhole(Afi afi, FieldValue address, unsigned length) {
  return {{afi, Safi::Unicast},
          encode_number(length, 1) +
              encode_number(address, afi == Afi::Ipv6 ? 16 : 4).substr(0, (length + 7) / 8)};
}

Bytes OwnRoute::announcement() const {
  using namespace attribute;
  constexpr uint64_t kDiscard = uint64_t{0x8006} << 48;  // a rate of zero
  constexpr uint32_t kBlackhole = 0xffff029a;            // 65535:666
  constexpr uint32_t kUsualLocalPref = 100;
  // 192.0.2.1 and 100::1 (RFC 6666), which networks route to nowhere for this purpose.
  const Bytes nowhere = family.afi == Afi::Ipv6 ? encode_number(FieldValue{0x100} << 112 | 1, 16)
                                                : encode_number(0xc0000201, 4);
  const bool is_flow = family.safi == Safi::Flow;
  const Bytes next_hop = is_flow ? "" : nowhere;
  const Bytes reach =
      encode_family(family, false) + encode_number(next_hop.size(), 1) + next_hop + '\0' + nlri;
  return make_update(
      encode_attribute(kOptional, kMpReach, reach) +
      encode_attribute(kTransitive, kOrigin, encode_number(0, 1)) +
      encode_attribute(kTransitive, kAsPath, {}) +
      encode_attribute(kTransitive, kLocalPref, encode_number(kUsualLocalPref, 4)) +
      (is_flow ? encode_attribute(kOptional | kTransitive, kExtendedCommunities, encode_number(kDiscard, 8))
               : encode_attribute(kOptional | kTransitive, kCommunities, encode_number(kBlackhole, 4))));
}

Bytes OwnRoute::withdrawal() const {
  return make_update(
      encode_attribute(attribute::kOptional, attribute::kMpUnreach, encode_family(family, false) + nlri));
}

Bytes make_end_of_rib(Family family) {
  return family == Family{Afi::Ipv4, Safi::Unicast} ? make_update({}) : OwnRoute{family}.withdrawal();
}

}  // namespace weir::flowspec
