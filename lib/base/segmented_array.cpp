#include "weir/base/segmented_array.h"

namespace weir {

constexpr std::array<uint8_t, 65536> kSegmentOfBlock = [] {
  std::array<uint8_t, 65536> widths{};
  uint8_t* const width = widths.data();
  for (unsigned block = 1; block < 65536; ++block) width[block] = width[block / 2] + 1;
  return widths;
}();

}  // namespace weir
