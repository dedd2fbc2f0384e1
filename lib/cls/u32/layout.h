// Which places of a packet go into which words of the engine's key.
//
// The engine tests four words at no extra cost, so the commonest places get those: three take any key, and
// the low byte of the tag takes keys that look at one byte, such as a protocol. Further places get wide
// columns, and when those run out the verifier reads the packet itself. A layout affects only speed.
#pragma once

#include <array>
#include <map>

#include "weir/cls/engine/pattern.h"
#include "weir/cls/u32/rule.h"

namespace weir::u32 {

// How often the stage's rules use each place. Writer thread only.
class PlaceUsage {
 public:
  struct Count {
    size_t keys = 0;
    std::array<size_t, 4> within_byte{};  // of those, the keys that look only at this byte, lowest first
  };

  void add(const Rule& rule);  // all or nothing
  void remove(const Rule& rule) noexcept;

  const std::map<Place, Count>& places() const { return places_; }
  Count count(Place place) const;
  size_t keys() const { return keys_; }
  bool asks_for_tags() const { return asking_for_tags_ != 0; }

 private:
  void add_to_counts(const Rule& rule, size_t step) noexcept;

  std::map<Place, Count> places_;
  size_t keys_ = 0;
  size_t asking_for_tags_ = 0;
};

// Bit w of this word says that wide column w lies inside the packet. One that does not reads as zero.
inline constexpr KeyWord kWordReadable = kWordLength;

struct Column {
  Place place;
  KeyWord word = kWordTag;
  uint8_t byte = 0;  // for kWordTag, which of the place's bytes, lowest first

  bool is_narrow() const { return word <= kWordDst0; }
  bool takes(const Key& key) const {
    return key.place == place && (word != kWordTag || (key.mask & ~(0xffU << 8 * byte)) == 0);
  }
};

class Layout {
 public:
  static Layout best_for(const PlaceUsage& usage);

  // Gives the rule's places columns while there are any. The patterns of rules given earlier stay the same.
  void extend(const Rule& rule);

  engine::Pattern pattern(const Rule& rule) const;

  // The columns that some rule needs.
  std::vector<Column> columns_in_use(const PlaceUsage& usage) const;
  size_t keys_without_column(const PlaceUsage& usage) const;
  // Grows by one for each key in a wide column, and by much more for each without any.
  size_t cost(const PlaceUsage& usage) const;

 private:
  const Column* column_for(const Key& key) const;
  size_t keys_in(const Column& column, const PlaceUsage& usage) const;
  bool append(Place place);

  std::vector<Column> columns_;  // that of kWordTag first, if there is one
};

}  // namespace weir::u32
