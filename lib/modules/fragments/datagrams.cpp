#include "weir/modules/fragments/datagrams.h"

#include <algorithm>

namespace weir::fragments {

Coverage::Fit Coverage::add(const Piece& piece, uint32_t digest) noexcept {
  // As Linux does, it takes from a piece that is not the last only what the next one could follow.
  const uint32_t end = piece.is_last ? piece.end : piece.end & ~7U;
  const uint32_t farthest = count_ != 0 ? parts_[count_ - 1].end : 0;
  if (total_ != 0 ? end > total_ || piece.is_last != (end == total_) : piece.is_last && end <= farthest)
    return Fit::Overlap;
  if (end == piece.begin) return Fit::Unknown;

  digest |= 1;
  unsigned place = count_;
  while (place != 0 && parts_[place - 1].begin >= end) --place;
  if (place != 0 && parts_[place - 1].end > piece.begin) {
    const Part& other = parts_[place - 1];
    if (other.digest == kMerged && other.begin <= piece.begin && end <= other.end) return Fit::Unknown;
    return other.begin == piece.begin && other.end == end && other.digest == digest ? Fit::Duplicate
                                                                                    : Fit::Overlap;
  }
  std::copy_backward(parts_ + place, parts_ + count_, parts_ + count_ + 1);
  parts_[place] = {static_cast<uint16_t>(piece.begin), static_cast<uint16_t>(end), digest};
  if (++count_ > kMostParts && !merge_two()) {
    std::copy(parts_ + place + 1, parts_ + count_--, parts_ + place);
    return Fit::Unknown;
  }
  seen_ += end - piece.begin;
  if (piece.is_last) total_ = end;
  return Fit::New;
}

bool Coverage::merge_two() noexcept {
  Part* const end = parts_ + count_;
  Part* const left =
      std::adjacent_find(parts_, end, [](const Part& a, const Part& b) { return a.end == b.begin; });
  if (left == end) return false;
  *left = {left->begin, left[1].end, kMerged};
  std::copy(left + 2, end, left + 1);
  --count_;
  return true;
}

Datagram& Datagrams::open(uint64_t name, uint64_t expires) noexcept {
  Set& set = set_of(name);
  auto way = std::ranges::find(set.names, name) - set.names;
  if (way == kWays) way = std::ranges::min_element(set.needed_until) - set.needed_until;
  set.names[way] = name;
  Datagram& datagram = records_of(name)[way];
  datagram.name = name;
  datagram.expires = expires;
  datagram.has_first = datagram.is_refused = datagram.is_spoiled = false;
  datagram.coverage.clear();
  set_needed(datagram, false);
  return datagram;
}

// One that is not needed goes before any that was opened in the last seconds, and still in its turn.
void Datagrams::set_needed(const Datagram& datagram, bool needed) noexcept {
  constexpr uint64_t kHeadStart = 2'000'000'000;
  set_of(datagram.name).needed_until[&datagram - records_of(datagram.name)] =
      datagram.expires + (needed ? kHeadStart : 0);
}

}  // namespace weir::fragments
