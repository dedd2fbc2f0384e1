// BGP's messages (RFC 4271, 4760), but for the reading of an UPDATE. Any thread may use all of this.
#pragma once

#include <set>

#include "weir/base/error.h"
#include "weir/modules/flowspec/flow.h"

namespace weir::flowspec {

enum class MessageType : uint8_t { Open = 1, Update, Notification, Keepalive, RouteRefresh };

inline constexpr size_t kMarkerBytes = 16;
inline constexpr size_t kHeaderBytes = 19;
inline constexpr size_t kLongestPlainMessage = 4096;  // without RFC 8654

enum class Safi : uint8_t { Unicast = 1, Flow = 133 };

struct Family {
  Afi afi = Afi::Ipv4;
  Safi safi = Safi::Flow;
  auto operator<=>(const Family&) const = default;
};

// A NOTIFICATION's code, and behind it its subcode.
enum class Fault : uint16_t {
  NotSynchronized = 0x101,
  BadLength = 0x102,
  BadType = 0x103,
  BadOpen = 0x200,
  BadVersion = 0x201,
  BadAs = 0x202,
  BadIdentifier = 0x203,
  UnknownParameter = 0x204,
  BadHoldTime = 0x206,
  MissingCapability = 0x207,
  BadAttributeList = 0x301,
  UnknownWellKnown = 0x302,
  BadAttributeFlags = 0x304,
  BadOptionalAttribute = 0x309,
  BadNetworkField = 0x30a,
  HoldTimerExpired = 0x400,
  UnexpectedMessage = 0x500,
  Shutdown = 0x602,
  Rejected = 0x605,
  OutOfResources = 0x608,
};

// It ends the session with a NOTIFICATION.
class BgpError : public Error {
 public:
  BgpError(Fault fault, const std::string& message, ByteView data = {})
      : Error(message), fault_(fault), data_(data) {}

  Fault fault() const { return fault_; }
  Bytes notification() const;

 private:
  Fault fault_;
  Bytes data_;
};

// Reads big-endian fields that need not be trusted. Throws BgpError with `fault` if they run out.
class FieldReader {
 public:
  FieldReader(ByteView bytes, Fault fault) : rest_(bytes), fault_(fault) {}

  ByteView bytes(size_t size);
  uint32_t number(size_t size);
  ByteView rest() const { return rest_; }
  bool empty() const { return rest_.empty(); }

 private:
  ByteView rest_;
  Fault fault_;
};

Bytes encode_number(FieldValue value, size_t size);
Bytes make_message(MessageType type, ByteView body = {});

struct Open {
  uint32_t as = 0;
  uint16_t hold_seconds = 0;
  uint32_t router_id = 0;
  std::set<Family> families;
  bool four_byte_as = false;
  bool route_refresh = false;
  bool long_messages = false;

  static Open read(ByteView body);  // throws BgpError
  Bytes message() const;
};

// Nothing for an address family that is not IP's.
std::optional<Family> make_family(uint32_t afi, uint32_t safi);
Bytes make_route_refresh(Family family);

namespace attribute {
inline constexpr uint8_t kOptional = 0x80;
inline constexpr uint8_t kTransitive = 0x40;
inline constexpr uint8_t kLongLength = 0x10;

enum Type : uint8_t {
  kOrigin = 1,
  kAsPath = 2,
  kNextHop = 3,
  kMultiExitDisc = 4,
  kLocalPref = 5,
  kAtomicAggregate = 6,
  kAggregator = 7,
  kCommunities = 8,
  kOriginatorId = 9,
  kClusterList = 10,
  kMpReach = 14,
  kMpUnreach = 15,
  kExtendedCommunities = 16,
  kIpv6ExtendedCommunities = 25,
  kLargeCommunities = 32,
};
}  // namespace attribute

// A route that weir announces: a flow to discard, or a prefix as a blackhole (RFC 7999).
struct OwnRoute {
  Family family;
  Bytes nlri;  // as it is sent, with its length

  static OwnRoute discard(ByteView flow);
  static OwnRoute blackhole(Afi afi, FieldValue address, unsigned length);

  Bytes announcement() const;
  Bytes withdrawal() const;
  auto operator<=>(const OwnRoute&) const = default;
};

Bytes make_end_of_rib(Family family);

}  // namespace weir::flowspec
