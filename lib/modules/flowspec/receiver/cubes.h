#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <vector>

namespace weir::flowspec {

// Values under masks, sorted. No two hold for the same number.
using Cubes = std::vector<std::pair<uint32_t, uint32_t>>;

// Exactly the numbers that hold, among those that differ from `fixed` in the bits of `open`.
inline Cubes cubes_of(const std::function<bool(uint32_t)>& holds, uint32_t open, uint32_t fixed = 0) {
  if (open == 0) return holds(fixed) ? Cubes{{0, 0}} : Cubes{};
  const uint32_t bit = open & -open;
  const Cubes clear = cubes_of(holds, open & ~bit, fixed);
  const Cubes set = cubes_of(holds, open & ~bit, fixed | bit);
  Cubes both;
  for (const auto& cube : clear)
    both.emplace_back(cube.first, cube.second | (std::ranges::binary_search(set, cube) ? 0 : bit));
  for (const auto& cube : set) {
    if (!std::ranges::binary_search(clear, cube)) both.emplace_back(cube.first | bit, cube.second | bit);
  }
  std::ranges::sort(both);
  return both;
}

}  // namespace weir::flowspec
