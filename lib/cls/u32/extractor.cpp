#include "weir/cls/u32/extractor.h"

#include <algorithm>

namespace weir::u32 {
namespace {

constexpr uint16_t kUntaggedNetworkOffset = 14;
constexpr int kWidestWindow = 128;
constexpr uint8_t kZeroWindow[kWidestWindow] = {};
constexpr uint64_t kNowhere = uint64_t{1} << 40;

// Calls `use` with a function that gives the origin's offset in a packet, or kNowhere.
template <class Use>
[[gnu::always_inline]] inline auto with_origin(const Burst& burst, const Cursors& cursors, Origin origin,
                                               Use use) {
  const auto unless_absent = [](uint16_t offset) {
    return offset == HeaderOffsets::kAbsent ? kNowhere : offset;
  };
  if (origin == Origin::Link) return use([](unsigned /*i*/) { return uint64_t{0}; });
  if (origin == Origin::Transport)
    return use([&](unsigned i) { return unless_absent(burst.offsets[i].transport); });
  if (origin == Origin::Payload)
    return use([&](unsigned i) { return unless_absent(burst.offsets[i].payload); });
  if (origin == Origin::Ip) {
    return use([&](unsigned i) {
      return (burst.key.word[kWordTag][i] & tag::kIp) != 0 ? burst.offsets[i].network : kNowhere;
    });
  }
  const uint32_t* const moved = origin == Origin::Network      ? cursors.eaten
                                : origin == Origin::NextHeader ? cursors.next_header
                                                               : kAtStart.eaten;
  return use([&](unsigned i) -> uint64_t { return burst.offsets[i].behind_tags() + moved[i]; });
}

__m128i four_without_encapsulation(const HeaderOffsets* offsets) {
  static_assert(offsetof(HeaderOffsets, encapsulation) == 6);
  const auto two = [&](unsigned at) {
    return _mm_srli_epi64(_mm_loadu_si128(reinterpret_cast<const __m128i*>(offsets + at)), 48);
  };
  return _mm_cmpeq_epi32(_mm_packs_epi32(two(0), two(2)), _mm_setzero_si128());
}

void copy_column(const Column& column, const uint8_t* const* windows, int at, unsigned end, uint32_t* words) {
  if (column.word == kWordTag) {
    at += column.place.size - 1 - column.byte;
#pragma GCC unroll 4
    for (unsigned i = 0; i < end; ++i) words[i] |= windows[i][at];
  } else if (column.place.size == 4) {
#pragma GCC unroll 4
    for (unsigned i = 0; i < end; ++i) words[i] = load_be32(windows[i] + at);
  } else if (column.place.size == 2) {
    for (unsigned i = 0; i < end; ++i) words[i] = load_be16(windows[i] + at);
  } else {
    for (unsigned i = 0; i < end; ++i) words[i] = windows[i][at];
  }
}

// For a packet that has only part of the window, and so has zero in the column so far.
void mend_column(const Column& column, std::optional<uint32_t> value, unsigned packet, KeyColumns& keys) {
  if (value) {
    keys.word[column.word][packet] |= column.word == kWordTag ? *value >> 8 * column.byte & 0xff : *value;
  } else if (column.is_narrow()) {
    keys.word[kWordTag][packet] &= ~(1U << (flag::kReadableShift + column.word));
  } else {
    keys.word[kWordReadable][packet] &= ~(1U << column.word);
  }
}

}  // namespace

std::optional<uint32_t> read_place(const Burst& burst, const Cursors& cursors, unsigned packet,
                                   Place place) noexcept {
  if (place.origin == Origin::Table) return cursors.table[packet];
  const int64_t at = place.at + static_cast<int64_t>(with_origin(burst, cursors, place.origin,
                                                                 [&](auto start) { return start(packet); }));
  if (at < 0 || at + place.size > burst.length[packet]) return std::nullopt;
  const uint8_t* const bytes = burst.data[packet] + at;
  return place.size == 4 ? load_be32(bytes) : place.size == 2 ? load_be16(bytes) : *bytes;
}

Extractor::Extractor(std::vector<Column> columns, bool marks_tags)
    : columns_(std::move(columns)), marks_tags_(marks_tags) {
  std::sort(columns_.begin(), columns_.end(), [](const Column& left, const Column& right) {
    return std::pair(left.place.origin, left.place.at) < std::pair(right.place.origin, right.place.at);
  });
  for (unsigned index = 0; index < columns_.size(); ++index) {
    const Place place = columns_[index].place;
    const int to = place.at + place.size;
    if (windows_.empty() || windows_.back().origin != place.origin ||
        to - windows_.back().from > kWidestWindow)
      windows_.push_back({place.origin, place.at, to, index, index});
    windows_.back().to = std::max(windows_.back().to, to);
    ++windows_.back().end_column;
    has_wide_ |= !columns_[index].is_narrow();
  }
}

void Extractor::start_tags(const Burst& burst, const Cursors& cursors, unsigned end, KeyColumns& keys) const {
  uint32_t* const tags = keys.word[kWordTag];
  for (unsigned i = 0; i < end; i += 4) {
    // The family stands for eth_type, so IP inside PPPoE or behind labels has none.
    const __m128i parsed = _mm_load_si128(reinterpret_cast<const __m128i*>(burst.key.word[kWordTag] + i)) &
                           four_without_encapsulation(burst.offsets + i);
    const __m128i outside = _mm_cmpeq_epi32(
        _mm_loadu_si128(reinterpret_cast<const __m128i*>(cursors.table + i)), _mm_setzero_si128());
    _mm_store_si128(reinterpret_cast<__m128i*>(tags + i),
                    (parsed & _mm_set1_epi32(flag::kFamily)) | _mm_set1_epi32(0xf << flag::kReadableShift) |
                        _mm_andnot_si128(outside, _mm_set1_epi32(flag::kInTable)));
  }
  if (marks_tags_) {
    for (unsigned i = 0; i < end; ++i)
      tags[i] |= burst.offsets[i].behind_tags() != kUntaggedNetworkOffset ? flag::kTagged : 0;
  }
  if (has_wide_) std::fill_n(keys.word[kWordReadable], kMaxBurst, ~0U);
}

// Packets between those asked for are read as well, since loops without gaps are faster. Their offsets may be
// stale, but the bounds are tested all the same.
void Extractor::extract(const Burst& burst, const Cursors& cursors, PacketMask packets,
                        KeyColumns& keys) const noexcept {
  const unsigned end = std::bit_width(packets);
  start_tags(burst, cursors, end, keys);
  for (const Window& window : windows_) {
    const auto columns =
        std::span(columns_).subspan(window.first_column, window.end_column - window.first_column);
    if (window.origin == Origin::Table) {
      std::copy_n(cursors.table, kMaxBurst, keys.word[columns[0].word]);
      continue;
    }

    const uint8_t* bytes[kMaxBurst];
    const PacketMask cut_short = with_origin(burst, cursors, window.origin, [&](auto start) {
      const int64_t from = window.from;
      const int64_t size = window.to - window.from;
      PacketMask lacking = 0;
      for (unsigned i = 0; i < end; ++i) {
        const int64_t at = static_cast<int64_t>(start(i)) + from;
        if (at >= 0 && at + size <= burst.length[i]) [[likely]] {
          bytes[i] = burst.data[i] + at;
        } else {
          bytes[i] = kZeroWindow;
          lacking |= PacketMask{1} << i;
        }
      }
      return lacking;
    });
    for (const Column& column : columns) {
      copy_column(column, bytes, column.place.at - window.from, end, keys.word[column.word]);
      for (const unsigned i : Bits(cut_short & packets))
        mend_column(column, read_place(burst, cursors, i, column.place), i, keys);
    }
  }
}

}  // namespace weir::u32
