#include "weir/cls/sets/range_table.h"

#include <smmintrin.h>

#include <bit>

#include "weir/base/bytes.h"
#include "weir/base/prefetch.h"
#include "weir/packet/burst.h"
#include "weir/packet/lanes.h"

namespace weir::sets {
namespace {

template <class Address>
constexpr unsigned kAddressBits = 8 * sizeof(Address);

// As many as fill a cache line.
template <class Address>
constexpr uint32_t kNeighbours = 64 / sizeof(Range<Address>);

void set_bit_run(uint64_t* words, uint32_t first, uint32_t last) {
  const uint64_t from_first = ~uint64_t{0} << first % 64;
  const uint64_t to_last = ~uint64_t{0} >> (63 - last % 64);
  if (first / 64 == last / 64) {
    words[first / 64] |= from_first & to_last;
    return;
  }
  words[first / 64] |= from_first;
  std::fill(words + first / 64 + 1, words + last / 64, ~uint64_t{0});
  words[last / 64] |= to_last;
}

// Both forms test a fixed number of ranges, even past the bucket's end: any that holds the address is right.
bool any_neighbour_holds(const Range4* ranges, uint32_t address) {
  const __m128i wanted = _mm_set1_epi32(static_cast<int>(address));
  const auto test_four = [&](const Range4* four) {
    const __m128 low = _mm_castsi128_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(four)));
    const __m128 high = _mm_castsi128_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(four + 2)));
    const __m128i firsts = _mm_castps_si128(_mm_shuffle_ps(low, high, 0x88));
    const __m128i lasts = _mm_castps_si128(_mm_shuffle_ps(low, high, 0xdd));
    return _mm_cmpeq_epi32(_mm_min_epu32(_mm_max_epu32(wanted, firsts), lasts), wanted);
  };
  return _mm_movemask_epi8(_mm_or_si128(test_four(ranges), test_four(ranges + 4))) != 0;
}

bool any_neighbour_holds(const Range6* ranges, FieldValue address) {
  const auto holds = [&](const Range6& range) -> unsigned {
    return address - range.first <= range.last - range.first;
  };
  return (holds(ranges[0]) | holds(ranges[1])) != 0;
}

// What FamilyTable::filter does, for a full burst of IPv4.
WEIR_AVX2 PacketMask filter_avx2(const uint64_t* bitmap, const uint32_t* addresses, int shared_bits,
                                 int shift, Range4 span) {
  using namespace lanes;
  alignas(32) uint32_t cells[kMaxBurst];
  alignas(32) uint32_t places[kMaxBurst];
  PacketMask passed = 0;
#pragma GCC unroll 8
  for (unsigned at = 0; at < kMaxBurst; at += kLanes) {
    const __m256i eight = _mm256_srl_epi32(
        _mm256_sll_epi32(load8(addresses + at), _mm_cvtsi32_si128(shared_bits)), _mm_cvtsi32_si128(shift));
    store8(cells + at, eight);
    store8(places + at, _mm256_srli_epi32(eight, 5));
  }
  asm("" : "+m"(places));  // loading each is quicker than taking it out of its vector
#pragma GCC unroll 8
  for (unsigned i = 0; i < kMaxBurst; ++i)
    prefetch(reinterpret_cast<const char*>(bitmap) + size_t{4} * places[i]);
  const auto word = [&](unsigned i) {
    return load_unaligned<int>(reinterpret_cast<const char*>(bitmap) + size_t{4} * places[i]);
  };
  for (unsigned at = 0; at < kMaxBurst; at += kLanes) {
    const __m256i words = _mm256_setr_epi32(word(at), word(at + 1), word(at + 2), word(at + 3), word(at + 4),
                                            word(at + 5), word(at + 6), word(at + 7));
    const __m256i address = load8(addresses + at);
    const __m256i among = _mm256_cmpeq_epi32(
        _mm256_min_epu32(_mm256_max_epu32(address, spread(span.first)), spread(span.last)), address);
    passed |= PacketMask{top_bits(
                  _mm256_sllv_epi32(words, _mm256_andnot_si256(load8(cells + at), spread(31))) & among)}
              << at;
  }
  return passed;
}

}  // namespace

// Among members the key rises with the address. A non-member may get any key, since the last pass is exact.
template <class Address>
inline uint32_t FamilyTable<Address>::key_of(Address address) const noexcept {
  return static_cast<uint32_t>(address << shared_bits_ >> (kAddressBits<Address> - 32));
}

template <class Address>
std::pair<uint32_t, uint32_t> FamilyTable<Address>::whole_cells(Range<Address> range) const noexcept {
  const int open_bits = static_cast<int>(kAddressBits<Address>) - shared_bits_ - (32 - filter_shift_);
  const auto open = static_cast<Address>(low_bits(std::max(open_bits, 0)));
  const uint32_t first = cell_of(range.first) + ((range.first & open) != 0 ? 1 : 0);
  return {first, std::max(first, cell_of(range.last) + ((range.last & open) == open ? 1 : 0))};
}

template <class Address>
FamilyTable<Address>::FamilyTable(std::span<const Range<Address>> ranges) : size_(ranges.size()) {
  if (ranges.empty()) return;
  span_ = {ranges.front().first, ranges.back().last};
  const Address spread = span_.first ^ span_.last;
  while (shared_bits_ < kAddressBits<Address> - 1 &&
         spread >> (kAddressBits<Address> - 1 - shared_bits_) == 0)
    ++shared_bits_;
  const int size_bits = static_cast<int>(std::bit_width(size_));
  filter_shift_ = 32 - std::clamp(size_bits + 4, 11, 26);
  index_shift_ = 32 - std::clamp(size_bits - (kNeighbours<Address> > 2 ? 2 : 0), 1, 24);

  size_t whole = 0;
  size_t touched = 0;
  for (const Range<Address>& range : ranges) {
    const auto [first, end] = whole_cells(range);
    whole += end - first;
    touched += cell_of(range.last) - cell_of(range.first) + 1;
  }
  const bool second_bitmap = whole != touched && 3 * whole > touched;

  const size_t bitmap_bytes = size_t{1} << (32 - filter_shift_ - 3);
  const size_t filter_bytes = bitmap_bytes * (second_bitmap ? 2 : 1);
  const size_t range_bytes = (size_ + kNeighbours<Address>)*sizeof(Range<Address>);
  const uint32_t buckets = 1U << (32 - index_shift_);
  memory_ = ZeroedBlock(filter_bytes + range_bytes + (buckets + 1) * sizeof(uint32_t));
  auto* const bits = reinterpret_cast<uint64_t*>(memory_.data());
  uint64_t* const whole_bits = bits + bitmap_bytes / sizeof *bits;
  auto* const kept = reinterpret_cast<Range<Address>*>(memory_.data() + filter_bytes);
  auto* const index = reinterpret_cast<uint32_t*>(memory_.data() + filter_bytes + range_bytes);

  std::fill_n(std::copy(ranges.begin(), ranges.end(), kept), kNeighbours<Address>, ranges.back());
  uint32_t bucket = 0;
  for (uint32_t i = 0; i < size_; ++i) {
    const uint32_t last = key_of(ranges[i].last);
    set_bit_run(bits, key_of(ranges[i].first) >> filter_shift_, last >> filter_shift_);
    if (second_bitmap) {
      if (const auto [first, end] = whole_cells(ranges[i]); first != end)
        set_bit_run(whole_bits, first, end - 1);
    }
    while (bucket <= last >> index_shift_) index[bucket++] = i;
  }
  std::fill(index + bucket, index + buckets + 1, size_ - 1);
  filter_ = bits;
  whole_ = second_bitmap ? whole_bits : whole == touched ? bits : nullptr;
  ranges_ = kept;
  index_ = index;
}

// A key leaves out the leading bits that all members share, so the address is also tested against `span_`.
template <class Address>
inline PacketMask FamilyTable<Address>::filter(const Address* addresses, PacketMask packets) const noexcept {
  const unsigned count = std::bit_width(packets);
  if constexpr (std::is_same_v<Address, uint32_t>) {
    if (count == kMaxBurst && simd_ >= Simd::Avx2)
      return filter_avx2(filter_, addresses, shared_bits_, filter_shift_, span_) & packets;
  }
  // A separate, short loop lets far more cache misses overlap than the loop with the test would.
  uint32_t cells[kMaxBurst];
  for (unsigned i = 0; i < count; ++i) {
    cells[i] = cell_of(addresses[i]);
    prefetch(filter_ + cells[i] / 64);
  }
  PacketMask passed = 0;
  for (unsigned i = count; i-- > 0;) {
    const bool among = addresses[i] - span_.first <= span_.last - span_.first;
    passed = 2 * passed + (filter_[cells[i] / 64] >> cells[i] % 64 & PacketMask{among});
  }
  return passed & packets;
}

template <class Address>
inline PacketMask FamilyTable<Address>::in_whole_cells(const Address* addresses,
                                                       PacketMask packets) const noexcept {
  PacketMask inside = 0;
  for (const unsigned i : Bits(packets)) {
    const uint32_t cell = cell_of(addresses[i]);
    inside |= (whole_[cell / 64] >> cell % 64 & 1) << i;
  }
  return inside;
}

template <class Address>
PacketMask FamilyTable<Address>::members(const Address* addresses, PacketMask packets) const noexcept {
  if (size_ == 0 || packets == 0) return 0;
  const PacketMask candidates = filter(addresses, packets);
  if (whole_ == filter_) return candidates;
  const PacketMask settled = whole_ != nullptr ? in_whole_cells(addresses, candidates) : 0;
  return settled == candidates ? settled : settled | search(addresses, candidates & ~settled);
}

template <class Address>
inline PacketMask FamilyTable<Address>::search(const Address* addresses, PacketMask packets) const noexcept {
  for (const unsigned i : Bits(packets)) prefetch(index_ + (key_of(addresses[i]) >> index_shift_));

  // If a packet's range exists, it is one of `count` from `start`.
  uint32_t start[kMaxBurst];
  uint32_t count[kMaxBurst];
  PacketMask crowded = 0;
  for (const unsigned i : Bits(packets)) {
    const uint32_t* const bucket = index_ + (key_of(addresses[i]) >> index_shift_);
    start[i] = bucket[0];
    count[i] = bucket[1] - bucket[0] + 1;
    crowded |= PacketMask{count[i] > kNeighbours<Address>} << i;
    prefetch(ranges_ + start[i]);
    prefetch(ranges_ + start[i] + kNeighbours<Address> - 1);
  }
  while (crowded != 0) {
    for (const unsigned i : Bits(std::exchange(crowded, 0))) {
      const uint32_t half = count[i] / 2;
      start[i] += half & -uint32_t{ranges_[start[i] + half].first <= addresses[i]};
      count[i] -= half;
      crowded |= PacketMask{count[i] > kNeighbours<Address>} << i;
      prefetch(ranges_ + start[i] + count[i] / 2);
    }
  }
  PacketMask found = 0;
  for (const unsigned i : Bits(packets)) {
    found |= PacketMask{any_neighbour_holds(ranges_ + start[i], addresses[i])} << i;
  }
  return found;
}

template class FamilyTable<uint32_t>;
template class FamilyTable<FieldValue>;

}  // namespace weir::sets
