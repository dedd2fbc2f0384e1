// How Table finds room: its free entries, expiry and eviction.
#include "weir/base/prefetch.h"
#include "weir/modules/conntrack/table_entry.h"

namespace weir::conntrack {
namespace {

// Never zero, which is an empty place.
uint64_t ring_word_of(Handle handle) { return uint64_t{handle.entry + 1} << 32 | handle.generation; }

}  // namespace

uint32_t Table::take_free() noexcept {
  for (uint64_t top = free_.load(); static_cast<uint32_t>(top) != kNone;) {
    const auto entry = static_cast<uint32_t>(top);
    if (free_.compare_exchange_weak(top, ((top >> 32) + 1) << 32 | load_word(entry_at(entry).next_free())))
      return entry;
  }
  for (uint32_t fresh = used_.load(); fresh < size_;) {
    if (used_.compare_exchange_weak(fresh, fresh + 1)) return fresh;
  }
  return kNone;
}

uint32_t Table::take_entry(Tick now, TableCounters& counters, const Settings* settings) noexcept {
  constexpr uint32_t kSweptWhenFull = 16;
  constexpr uint32_t kSweptBeforeRefusing = 64;
  uint32_t entry = take_free();
  if (entry != kNone) return entry;
  sweep(kSweptWhenFull, now, counters, settings);
  entry = take_free();
  while (entry == kNone && evict_oldest(now, counters)) entry = take_free();
  if (entry != kNone) return entry;
  sweep(kSweptBeforeRefusing, now, counters, settings);
  return take_free();
}

void Table::sweep(uint32_t count, Tick now, TableCounters& counters, const Settings* settings) noexcept {
  const uint32_t limit = used();
  count = std::min(count, limit);
  if (count == 0) return;
  auto entry = static_cast<uint32_t>(swept_.fetch_add(count) % limit);
  for (; count > 0; --count, entry = entry + 1 == limit ? 0 : entry + 1) {
    const Status seen = entry_at(entry).status();
    if (seen.phase() != Status::Live) continue;
    if (!seen.lives_at(now)) {
      end(entry, seen, counters.expired, counters);
    } else if (settings != nullptr) {
      const uint32_t word = load_word(entry_at(entry).kind_and_traits);
      if (is_spent(*settings, {.kind = word & ~trait::kAll}, word & trait::kAll, seen.progress(),
                   seen.expires(), now, kTicksInSecond))
        end(entry, seen, counters.evicted, counters);
    }
  }
}

uint64_t& Table::ring_at(uint64_t place) const noexcept {
  return reinterpret_cast<uint64_t*>(ring_.data())[place < budget_ ? place : place % budget_];
}

void Table::join_ring(Handle handle, Tick now, TableCounters& counters) noexcept {
  const auto place = static_cast<uint32_t>(ring_head_.fetch_add(1) % budget_);
  store_word(entry_at(handle.entry).ring_place, place);
  evict(__atomic_exchange_n(&ring_at(place), ring_word_of(handle), __ATOMIC_ACQ_REL), now, counters);
  prefetch_victims(place, handle.entry);
}

// Under a flood, each new connection evicts one like itself. This fetches its entry, and later its buckets.
void Table::prefetch_victims(uint32_t place, uint32_t like) const noexcept {
  constexpr unsigned kAhead = 4;
  const bool ipv6 = (load_word(entry_at(like).kind_and_traits) & Tuple::kIpv6) != 0;
  if (const uint64_t later = load_word(ring_at(place + 2 * kAhead)); later != 0) {
    const auto entry = static_cast<uint32_t>(later >> 32) - 1;
    prefetch(&entry_at(entry));
    if (ipv6) prefetch(&ipv6_part(entry).addresses[0][0]);
    if (ipv6) prefetch(&ipv6_part(entry).addresses[1][2]);
  }
  const uint64_t soon = load_word(ring_at(place + kAhead));
  for (unsigned direction = 0; soon != 0 && direction < 2; ++direction)
    hash(tuple_at(static_cast<uint32_t>(soon >> 32) - 1, direction));
}

// So that the search for one to evict need not visit its entry. A word that a race leaves behind is harmless.
void Table::leave_ring(Handle handle) noexcept {
  uint64_t& word = ring_at(load_word(entry_at(handle.entry).ring_place));
  if (load_word(word) == ring_word_of(handle)) swap_word(word, ring_word_of(handle), 0);
}

bool Table::evict(uint64_t ring_word, Tick now, TableCounters& counters) noexcept {
  if (ring_word == 0) return false;
  const Handle handle{static_cast<uint32_t>(ring_word >> 32) - 1, static_cast<uint32_t>(ring_word)};
  const Entry& held = entry_at(handle.entry);
  for (Status seen = held.status(); seen.is(handle) && !seen.is_confirmed(); seen = held.status()) {
    if (end(handle.entry, seen, seen.lives_at(now) ? counters.evicted : counters.expired, counters))
      return true;
  }
  return false;
}

// For when the confirmed ones leave less room than the budget. The tail passes each place only once.
bool Table::evict_oldest(Tick now, TableCounters& counters) noexcept {
  for (;;) {
    uint64_t tail = ring_tail_.load();
    const uint64_t head = ring_head_.load();
    uint64_t place = std::max(tail, head - std::min<uint64_t>(head, budget_));
    if (place == head) return false;
    auto at = static_cast<uint32_t>(place % budget_);
    for (; place + 1 < head && load_word(ring_at(at)) == 0; ++place) at = at + 1 == budget_ ? 0 : at + 1;
    if (!ring_tail_.compare_exchange_strong(tail, place + 1)) continue;
    const uint64_t word = load_word(ring_at(at));
    if (word != 0) prefetch_victims(at, static_cast<uint32_t>(word >> 32) - 1);
    if (evict(word, now, counters)) return true;
  }
}

}  // namespace weir::conntrack
