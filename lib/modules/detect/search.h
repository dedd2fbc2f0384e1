// Finds the fewest signatures that cover a surge and miss ordinary traffic.
#pragma once

#include "weir/modules/detect/baseline.h"

namespace weir::detect {

// Of a target's ordinary traffic, by the baseline's estimate. The rest of 1% is left for that estimate's
// error.
inline constexpr double kMostHarm = 0.008;
inline constexpr size_t kMostSignatures = 8;

// What is known of a target's ordinary traffic, and so what a signature must show to be believed.
enum class Knowledge : uint8_t {
  None,    // it has not been seen at rest, so only a challenge or the ports of known amplifiers will do
  Little,  // it got next to nothing before, so the packets must be more alike than those of real clients are
  Enough
};

// A target's last moments.
struct Surge {
  std::span<const HeaderSample* const> samples;
  double seconds = 0;
  Threshold above;
};

struct SearchTerms {
  const Ordinary& ordinary;
  Knowledge knowledge = Knowledge::None;
  std::span<const Signature> held;  // in force, so that what they match needs no other
  unsigned broad_kinds = 0;     // a bit for each Kind whose flood keeps changing, and is not worth narrowing
  bool needs_majority = false;  // the signatures must cover most of the surge
};

struct Findings {
  std::vector<Signature> signatures;
  bool searched = false;  // false if nothing stood out, which is quick to tell
};

Findings find_signatures(const Surge& surge, const SearchTerms& terms);

}  // namespace weir::detect
