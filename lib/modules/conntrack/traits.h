#pragma once

#include "weir/modules/conntrack/tuple.h"

namespace weir::conntrack {

// What is settled about a connection when it is recorded. The table keeps them in one word with a tuple's
// `kind`.
using Traits = uint32_t;
namespace trait {
inline constexpr Traits kQuestion = 1U << 15;  // DNS or NTP
inline constexpr Traits kTranslated = 1U << 19;
inline constexpr Traits kMapped = 1U << 20;       // it is one of the users of a mapping
inline constexpr Traits kMasqueraded = 1U << 21;  // its source was chosen for one way out, which is the note
inline constexpr Traits kTurnedBack = 1U << 22;   // its destination is another inside socket's mapping
inline constexpr Traits kWithheld = 1U << 23;     // and nothing goes there until that socket has sent too
inline constexpr unsigned kNoteShift = 24;        // a byte, whose meaning depends on the others
inline constexpr Traits kAll = kQuestion | ~(kTranslated - 1);
static_assert((kAll & (tag::kProtocol | Tuple::kIpv6 | Tuple::kQuery | Tuple::kAnswer | Tuple::kTimestamp)) ==
              0);
}  // namespace trait

// Those that the first packet's tuples tell.
inline Traits traits_of(const Tuple& arrived, const Tuple& leaving) noexcept {
  const uint32_t port = arrived.port(kDestination);
  return (arrived.protocol() == IPPROTO_UDP && (port == 53 || port == 123) ? trait::kQuestion : 0) |
         (leaving != arrived ? trait::kTranslated : 0);
}

}  // namespace weir::conntrack
