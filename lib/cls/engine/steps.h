// The unit in which a lookup's work is counted and bounded. A step takes about a nanosecond while the tables
// are in the cache.
#pragma once

#include <cstddef>

namespace weir::engine::steps {

inline constexpr size_t kProbe = 1;  // of a hash table's slot
inline constexpr size_t kShortLeaf = 2;
inline constexpr size_t kTallLeaf = 3;
inline constexpr size_t kTie = 1;     // between a hit and the best so far, which their orders must settle
inline constexpr size_t kNode = 1;    // of a search tree
inline constexpr size_t kRow = 1;     // of bits, for up to 1,024 rules
inline constexpr size_t kScan = 2;    // of all the loose rules
inline constexpr size_t kCheck = 16;  // a rule's own test of a packet, or its program

inline constexpr size_t kMostInTable = kProbe + kTallLeaf + kTie;

}  // namespace weir::engine::steps
