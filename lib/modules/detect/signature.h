// What the packets of a flood have in common. Plain values, for any thread.
#pragma once

#include "weir/modules/detect/header_sample.h"

namespace weir::detect {

struct ValueRange {
  uint16_t low = 0;
  uint16_t high = 0;
  bool operator==(const ValueRange&) const = default;
};

// Rising, and apart.
using ValueRanges = std::vector<ValueRange>;

// A condition lists, or leaves out, at most this many values or ranges.
inline constexpr size_t kMostListed = 8;

uint16_t highest_value(Feature feature);
ValueRanges just(std::vector<uint16_t> values);
ValueRanges all_but(const ValueRanges& ranges, Feature feature);
size_t count_values(const ValueRanges& ranges);

inline bool allows(const ValueRanges& ranges, uint16_t value) {
  for (const ValueRange& range : ranges) {
    if (value <= range.high) return value >= range.low;
  }
  return ranges.empty();
}

struct Signature {
  Kind kind = Kind::Udp;
  // Empty for any value. TCP flags are a short list or, for Kind::OtherTcp, all but one.
  std::array<ValueRanges, kFeatures> allowed;

  bool matches(const Header& header) const {
    if (header.kind != kind) return false;
    for (unsigned feature = 0; feature < kFeatures; ++feature) {
      if (!allows(allowed[feature], header.values[feature])) return false;
    }
    return true;
  }

  // Whether it allows only a few values there.
  bool fixes(Feature feature, size_t most = 4) const {
    return !allowed[feature].empty() && count_values(allowed[feature]) <= most;
  }

  // Forged SYNs can be told from real ones by a challenge, so they need not be dropped.
  bool challenges() const { return kind == Kind::Syn; }

  // The flower match for the same packets to these addresses, which are of one family.
  Bytes match(std::span<const Prefix> destinations) const;

  bool operator==(const Signature&) const = default;
};

inline bool any_matches(std::span<const Signature> signatures, const Header& header) {
  return std::any_of(signatures.begin(), signatures.end(),
                     [&](const Signature& each) { return each.matches(header); });
}

}  // namespace weir::detect
