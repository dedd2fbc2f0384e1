#include "weir/control/numbering.h"

#include <algorithm>

#include "weir/pipeline/spec.h"

namespace weir::control {
namespace {

// The places of a longest rising subsequence of the non-zero entries, by patience sorting.
std::vector<size_t> longest_rising_run(std::span<const uint64_t> values) {
  std::vector<size_t> ends;  // ends[n] is the place of the least value that ends a run of n + 1
  std::vector<size_t> before(values.size());
  for (size_t place = 0; place < values.size(); ++place) {
    if (values[place] == 0) continue;
    const auto end = std::lower_bound(ends.begin(), ends.end(), values[place],
                                      [&](size_t other, uint64_t value) { return values[other] < value; });
    if (end != ends.begin()) before[place] = end[-1];
    if (end == ends.end()) {
      ends.push_back(place);
    } else {
      *end = place;
    }
  }
  for (size_t n = ends.size(); n > 1; --n) ends[n - 2] = before[ends[n - 1]];
  return ends;
}

// Spreads `out` between `low` and `high`, both left out. False if there is no room.
bool spread_between(uint64_t low, uint64_t high, std::span<const uint64_t> taken, std::span<uint64_t> out) {
  // Files mostly grow at the end, and halving the room there each time would soon use it up.
  constexpr uint64_t kLongestStep = uint64_t{1} << 24;
  const uint64_t step = std::min((high - low) / (out.size() + 1), kLongestStep);
  uint64_t previous = low;
  for (size_t i = 0; i < out.size(); ++i) {
    uint64_t number = std::max(low + (i + 1) * step, previous + 1);
    while (std::binary_search(taken.begin(), taken.end(), number)) ++number;
    if (number >= high) return false;
    out[i] = previous = number;
  }
  return true;
}

}  // namespace

Numbering number_rules(std::span<const uint64_t> current, std::span<const uint64_t> taken) {
  Numbering result{std::vector<uint64_t>(current.size()), std::vector<bool>(current.begin(), current.end())};
  const std::span<uint64_t> sequences(result.sequences);
  bool fits = true;
  uint64_t low = 0;
  size_t start = 0;
  for (const size_t kept : longest_rising_run(current)) {
    result.moved[kept] = false;
    fits = fits && spread_between(low, current[kept], taken, sequences.subspan(start, kept - start));
    low = sequences[kept] = current[kept];
    start = kept + 1;
  }
  if (!fits || !spread_between(low, kFirstRuntimeSequence, taken, sequences.subspan(start))) {
    spread_between(0, kFirstRuntimeSequence, taken, sequences);  // has room for thousands of full stages
  }
  return result;
}

}  // namespace weir::control
