#pragma once

#include "weir/cls/u32/layout.h"
#include "weir/packet/burst.h"

namespace weir::u32 {

// Where links have taken each packet of a burst. All zero at the start.
struct Cursors {
  uint32_t table[kMaxBurst];        // a table_word
  uint32_t eaten[kMaxBurst];        // how far Origin::Network has moved
  uint32_t next_header[kMaxBurst];  // how far Origin::NextHeader lies from the network header
};
inline constexpr Cursors kAtStart{};

// Nothing if a byte of the place is outside the packet, or the packet lacks that header.
std::optional<uint32_t> read_place(const Burst& burst, const Cursors& cursors, unsigned packet,
                                   Place place) noexcept;

// Fills the columns of a layout from a burst. It never changes, so any number of workers may use it.
class Extractor {
 public:
  Extractor(std::vector<Column> columns, bool marks_tags);

  void extract(const Burst& burst, const Cursors& cursors, PacketMask packets,
               KeyColumns& keys) const noexcept;

 private:
  // Some columns of one origin, and the bytes from the first of them to the last. Most packets have all of
  // those, so one test of bounds serves them all.
  struct Window {
    Origin origin;
    int from;
    int to;
    unsigned first_column;
    unsigned end_column;
  };

  void start_tags(const Burst& burst, const Cursors& cursors, unsigned end, KeyColumns& keys) const;

  std::vector<Column> columns_;
  std::vector<Window> windows_;
  bool marks_tags_;
  bool has_wide_ = false;
};

}  // namespace weir::u32
