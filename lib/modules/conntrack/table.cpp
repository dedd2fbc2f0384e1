#include "weir/modules/conntrack/table.h"

#include <type_traits>

#include "weir/base/error.h"
#include "weir/base/prefetch.h"

namespace weir::conntrack {
namespace {

// A full table has 2.7 tuples to a bucket, so that one bucket in 200 million would need more slots.
constexpr unsigned kSlots = 16;
constexpr uint32_t buckets_for(uint32_t size) { return size - size / 4 + 1; }

template <class Word>
Word load_word(const Word& word) noexcept {
  return __atomic_load_n(&word, __ATOMIC_ACQUIRE);
}
template <class Word>
void store_word(Word& word, std::type_identity_t<Word> value) noexcept {
  __atomic_store_n(&word, value, __ATOMIC_RELEASE);
}
template <class Word>
bool swap_word(Word& word, std::type_identity_t<Word> seen, std::type_identity_t<Word> next) noexcept {
  return __atomic_compare_exchange_n(&word, &seen, next, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
}

// Never zero, which is an empty place.
uint64_t ring_word_of(Handle handle) { return uint64_t{handle.entry + 1} << 32 | handle.generation; }

// Only a hint, which an atomic load of the slot follows.
__attribute__((no_sanitize("thread"))) unsigned slots_with(const uint32_t* bucket, uint32_t mask,
                                                           uint32_t value) {
  const auto* const lanes = reinterpret_cast<const __m128i*>(bucket);
  const __m128i masks = _mm_set1_epi32(static_cast<int>(mask));
  const __m128i values = _mm_set1_epi32(static_cast<int>(value));
  const __m128i low =
      _mm_packs_epi32(_mm_cmpeq_epi32(lanes[0] & masks, values), _mm_cmpeq_epi32(lanes[1] & masks, values));
  const __m128i high =
      _mm_packs_epi32(_mm_cmpeq_epi32(lanes[2] & masks, values), _mm_cmpeq_epi32(lanes[3] & masks, values));
  return static_cast<unsigned>(_mm_movemask_epi8(_mm_packs_epi16(low, high)));
}

}  // namespace

struct Table::Status {
  enum Phase : uint32_t { Idle, Pending, Live };
  static constexpr uint32_t kGenerations = 1U << 22;

  static Status of(Phase phase, uint32_t generation, Progress progress = 0, Tick expires = 0) {
    return {uint64_t{expires} << 32 | generation % kGenerations << 10 | phase << 8 | progress};
  }
  Progress progress() const { return bits & 0xff; }
  Phase phase() const { return static_cast<Phase>(bits >> 8 & 3); }
  uint32_t generation() const { return static_cast<uint32_t>(bits) >> 10; }
  Tick expires() const { return static_cast<Tick>(bits >> 32); }
  bool lives_at(Tick now) const { return phase() == Live && now <= expires(); }
  bool is(Handle handle) const { return phase() == Live && generation() == handle.generation; }
  bool is_confirmed() const { return (progress() & progress::kConfirmed) != 0; }

  uint64_t bits;
};

struct alignas(64) Table::Entry {
  uint64_t status_bits;
  uint64_t addresses[2];  // these three by direction
  uint64_t ports_and_kind[2];
  uint32_t slot[2];  // where in the index, or kNone
  uint32_t answer_sequence;
  uint32_t next_free;
  uint32_t ring_place;

  Status status() const { return {load_word(status_bits)}; }
  bool change(Status seen, Status next) { return swap_word(status_bits, seen.bits, next.bits); }
};

struct Table::Ipv6Part {
  uint64_t addresses[2][3];
};

Table::Table(uint32_t size, uint32_t budget)
    : size_(size),
      budget_(budget),
      buckets_(buckets_for(size)),
      reference_mask_(std::bit_ceil(2 * size) - 1),
      index_(size_t{buckets_} * kSlots * sizeof(uint32_t)),
      entries_(size * sizeof(Entry)),
      ipv6_parts_(size * sizeof(Ipv6Part)),
      ring_(budget * sizeof(uint64_t)) {
  static_assert(sizeof(Entry) == 64);
}

size_t Table::memory_bytes() const noexcept {
  return index_.size() + entries_.size() + ipv6_parts_.size() + ring_.size();
}

inline Table::Entry& Table::entry_at(uint32_t entry) const noexcept {
  return reinterpret_cast<Entry*>(entries_.data())[entry];
}
inline Table::Ipv6Part& Table::ipv6_part(uint32_t entry) const noexcept {
  return reinterpret_cast<Ipv6Part*>(ipv6_parts_.data())[entry];
}
inline uint32_t* Table::bucket_of(uint64_t hashed) const noexcept {
  return reinterpret_cast<uint32_t*>(index_.data()) + ((hashed >> 32) * buckets_ >> 32) * kSlots;
}
// Never zero, which is an empty slot.
inline uint32_t Table::tag_of(uint64_t hashed) const noexcept {
  return (static_cast<uint32_t>(hashed) | 1U << 31) & ~reference_mask_;
}
inline unsigned Table::candidates(uint64_t hashed) const noexcept {
  return slots_with(bucket_of(hashed), ~reference_mask_, tag_of(hashed));
}

inline void Table::get_tuple(uint32_t entry, unsigned direction, Tuple& tuple) const noexcept {
  const Entry& held = entry_at(entry);
  const uint64_t rest = load_word(held.ports_and_kind[direction]);
  const bool ipv6 = (rest & Tuple::kIpv6) != 0;
  tuple.ports = static_cast<uint32_t>(rest >> 32);
  tuple.kind = static_cast<uint32_t>(rest);
  tuple.addresses[0] = load_word(held.addresses[direction]);
#pragma GCC unroll 3
  for (unsigned part = 1; part < 4; ++part)
    tuple.addresses[part] = ipv6 ? load_word(ipv6_part(entry).addresses[direction][part - 1]) : 0;
}

inline Tuple Table::tuple_at(uint32_t entry, unsigned direction) const noexcept {
  Tuple tuple;
  get_tuple(entry, direction, tuple);
  return tuple;
}

void Table::put_tuple(uint32_t entry, unsigned direction, const Tuple& tuple) noexcept {
  store_word(entry_at(entry).addresses[direction], tuple.addresses[0]);
  store_word(entry_at(entry).ports_and_kind[direction], tuple.ports_and_kind());
  for (unsigned part = 1; tuple.is_ipv6() && part < 4; ++part)
    store_word(ipv6_part(entry).addresses[direction][part - 1], tuple.addresses[part]);
}

uint64_t Table::hash(const Tuple& tuple) const noexcept {
  // The lowest bit, which no tag has, tells prefetch_entry the family.
  const uint64_t hashed = hash_tuple(tuple, keyed_hash_) >> 1 << 1 | (tuple.is_ipv6() ? 1 : 0);
  prefetch(bucket_of(hashed));
  return hashed;
}

void Table::prefetch_entry(uint64_t hashed) const noexcept {
  for (const unsigned slot : Bits(candidates(hashed))) {
    const uint32_t reference = load_word(bucket_of(hashed)[slot]) & reference_mask_;
    prefetch(&entry_at(reference >> 1));
    if ((hashed & 1) == 0) continue;
    prefetch(&ipv6_part(reference >> 1).addresses[0][0]);
    prefetch(&ipv6_part(reference >> 1).addresses[1][2]);
  }
}

bool Table::find(const Tuple& tuple, uint64_t hashed, Tick now, Hit& hit) const noexcept {
  for (const unsigned slot : Bits(candidates(hashed))) {
    const uint32_t reference = load_word(bucket_of(hashed)[slot]) & reference_mask_;
    const uint32_t entry = reference >> 1;
    const unsigned direction = reference & 1;
    const Status status = entry_at(entry).status();
    if (!status.lives_at(now) || tuple_at(entry, direction) != tuple) continue;
    // The caller reads these at once, which would stall if they were written in other pieces.
    hit.handle = std::bit_cast<Handle>(uint64_t{status.generation()} << 32 | entry);
    hit.progress = status.progress();
    hit.reply = direction != 0;
    get_tuple(entry, direction ^ 1, hit.other);
    if (entry_at(entry).status().is(hit.handle)) return true;
  }
  return false;
}

std::optional<std::pair<Handle, Connection>> Table::read(uint32_t entry, Tick now) const noexcept {
  const Status status = entry_at(entry).status();
  if (!status.lives_at(now)) return std::nullopt;
  const Handle handle{entry, status.generation()};
  const Connection connection{tuple_at(entry, 0), tuple_at(entry, 1), status.progress(), status.expires(),
                              load_word(entry_at(entry).answer_sequence)};
  if (!entry_at(entry).status().is(handle)) return std::nullopt;
  return std::pair(handle, connection);
}

Table::Insertion Table::insert(const Connection& connection, Tick now, TableCounters& counters) noexcept {
  constexpr unsigned kMostTries = 64;
  for (unsigned tries = 0; tries < kMostTries; ++tries) {
    if (const std::optional<Insertion> result = try_insert(connection, now, counters)) return *result;
    // Two that keep cancelling each other fall out of step.
    for (uint64_t pauses =
             hash_tuple({.ports = tries}, keyed_hash_) * reinterpret_cast<uintptr_t>(&counters) >> 58;
         pauses > 0; --pauses) {
      _mm_pause();
    }
  }
  return Insertion::Full;
}

// Nothing if it met a rival half way.
std::optional<Table::Insertion> Table::try_insert(const Connection& connection, Tick now,
                                                  TableCounters& counters) noexcept {
  const uint64_t original = hash(connection.original);
  const uint64_t reply = hash(connection.reply);
  Hit hit;
  if (find(connection.original, original, now, hit)) return Insertion::OriginalTaken;
  if (find(connection.reply, reply, now, hit))
    return hit.other == connection.original ? Insertion::OriginalTaken : Insertion::ReplyTaken;
  const uint32_t entry = take_entry(now, counters);
  if (entry == kNone) return Insertion::Full;

  Entry& own = entry_at(entry);
  const Handle handle{entry, own.status().generation()};
  put_tuple(entry, 0, connection.original);
  put_tuple(entry, 1, connection.reply);
  // Until an answer is seen, nobody can guess what would acknowledge it.
  store_word(own.answer_sequence, (connection.progress & progress::kAnswered) != 0
                                      ? connection.answer_sequence
                                      : static_cast<uint32_t>(reply >> 16));
  store_word(own.slot[0], kNone);
  store_word(own.slot[1], kNone);
  const Status pending = Status::of(Status::Pending, handle.generation);
  store_word(own.status_bits, pending.bits);

  const bool placed = claim_slot(entry, 0, original) && claim_slot(entry, 1, reply);
  const Status live = Status::of(Status::Live, handle.generation, connection.progress, connection.expires);
  if (!placed || has_rival(entry, connection.original, original, now, counters) ||
      has_rival(entry, connection.reply, reply, now, counters) || !own.change(pending, live)) {
    store_word(own.status_bits, Status::of(Status::Idle, handle.generation + 1).bits);
    release(entry);
    return placed ? std::nullopt : std::optional(Insertion::Full);
  }
  counters.created.add(1);
  if (live.is_confirmed()) {
    counters.confirmed.add(1);
  } else {
    join_ring(handle, now, counters);
  }
  return Insertion::Done;
}

bool Table::claim_slot(uint32_t entry, unsigned direction, uint64_t hashed) noexcept {
  uint32_t* const bucket = bucket_of(hashed);
  for (const unsigned slot : Bits(slots_with(bucket, ~0U, 0))) {
    if (!swap_word(bucket[slot], 0, tag_of(hashed) | entry << 1 | direction)) continue;
    store_word(entry_at(entry).slot[direction],
               static_cast<uint32_t>(bucket + slot - reinterpret_cast<uint32_t*>(index_.data())));
    return true;
  }
  return false;
}

// Puts out of the way those that are pending, and those that have expired, which a worker whose clock is a
// tick behind could otherwise revive.
bool Table::has_rival(uint32_t own, const Tuple& tuple, uint64_t hashed, Tick now,
                      TableCounters& counters) noexcept {
  for (const unsigned slot : Bits(candidates(hashed))) {
    const uint32_t reference = load_word(bucket_of(hashed)[slot]) & reference_mask_;
    const uint32_t entry = reference >> 1;
    if (entry == own) continue;
    Entry& rival = entry_at(entry);
    const Status seen = rival.status();
    if (seen.phase() == Status::Idle || tuple_at(entry, reference & 1) != tuple) continue;
    const bool gone = seen.phase() == Status::Pending
                          ? rival.change(seen, Status::of(Status::Idle, seen.generation()))
                          : !seen.lives_at(now) && end(entry, seen, counters.expired, counters);
    if (!gone) return true;
  }
  return false;
}

void Table::advance(Handle handle, const Tuple& tuple, bool reply, const Segment& segment,
                    const Settings& settings, Tick now, TableCounters& counters) noexcept {
  Entry& held = entry_at(handle.entry);
  for (Status seen = held.status(); seen.is(handle); seen = held.status()) {
    if (reply && segment.has(Segment::kSyn)) store_word(held.answer_sequence, segment.sequence);
    Progress next = seen.progress();
    if (segment.flags != 0) {
      next = advance_tcp(next, reply, segment, load_word(held.answer_sequence));
    } else if (reply && !tuple.is_tcp()) {
      next |= progress::kAnswered | progress::kConfirmed;
    }
    const Status wanted =
        Status::of(Status::Live, handle.generation, next, expiry_of(settings, tuple, next, now));
    // Another worker's clock may be a tick ahead.
    if (next == seen.progress() && seen.expires() - wanted.expires() <= 1) return;
    if (!held.change(seen, wanted)) continue;
    if (wanted.is_confirmed() && !seen.is_confirmed()) {
      counters.confirmed.add(1);
      leave_ring(handle);
    }
    return;
  }
}

bool Table::remove(Handle handle, Counter& reason, TableCounters& counters) noexcept {
  const Entry& held = entry_at(handle.entry);
  for (Status seen = held.status(); seen.is(handle); seen = held.status()) {
    if (end(handle.entry, seen, reason, counters)) return true;
  }
  return false;
}

// Whoever changes the status owns the entry.
bool Table::end(uint32_t entry, Status seen, Counter& reason, TableCounters& counters) noexcept {
  if (!entry_at(entry).change(seen, Status::of(Status::Idle, seen.generation() + 1))) return false;
  reason.add(1);
  seen.is_confirmed() ? counters.confirmed_gone.add(1) : leave_ring({entry, seen.generation()});
  release(entry);
  return true;
}

void Table::release(uint32_t entry) noexcept {
  Entry& held = entry_at(entry);
  for (const uint32_t& place : held.slot) {
    const uint32_t slot = load_word(place);
    if (slot != kNone) store_word(reinterpret_cast<uint32_t*>(index_.data())[slot], 0);
  }
  for (uint64_t top = free_.load();;) {
    store_word(held.next_free, static_cast<uint32_t>(top));
    if (free_.compare_exchange_weak(top, ((top >> 32) + 1) << 32 | entry)) return;
  }
}

uint32_t Table::take_free() noexcept {
  for (uint64_t top = free_.load(); static_cast<uint32_t>(top) != kNone;) {
    const auto entry = static_cast<uint32_t>(top);
    if (free_.compare_exchange_weak(top, ((top >> 32) + 1) << 32 | load_word(entry_at(entry).next_free)))
      return entry;
  }
  for (uint32_t fresh = used_.load(); fresh < size_;) {
    if (used_.compare_exchange_weak(fresh, fresh + 1)) return fresh;
  }
  return kNone;
}

uint32_t Table::take_entry(Tick now, TableCounters& counters) noexcept {
  constexpr uint32_t kSweptWhenFull = 64;
  uint32_t entry = take_free();
  if (entry != kNone) return entry;
  sweep(kSweptWhenFull, now, counters);
  entry = take_free();
  while (entry == kNone && evict_oldest(now, counters)) entry = take_free();
  return entry;
}

void Table::sweep(uint32_t count, Tick now, TableCounters& counters) noexcept {
  const uint32_t limit = used();
  count = std::min(count, limit);
  if (count == 0) return;
  auto entry = static_cast<uint32_t>(swept_.fetch_add(count) % limit);
  for (; count > 0; --count, entry = entry + 1 == limit ? 0 : entry + 1) {
    const Status seen = entry_at(entry).status();
    if (seen.phase() == Status::Live && !seen.lives_at(now)) end(entry, seen, counters.expired, counters);
  }
}

uint64_t& Table::ring_at(uint64_t place) const noexcept {
  return reinterpret_cast<uint64_t*>(ring_.data())[place < budget_ ? place : place % budget_];
}

void Table::join_ring(Handle handle, Tick now, TableCounters& counters) noexcept {
  const auto place = static_cast<uint32_t>(ring_head_.fetch_add(1) % budget_);
  store_word(entry_at(handle.entry).ring_place, place);
  evict(__atomic_exchange_n(&ring_at(place), ring_word_of(handle), __ATOMIC_ACQ_REL), now, counters);
  // Under a flood, each new connection evicts one.
  constexpr unsigned kAhead = 8;
  if (const uint64_t soon = load_word(ring_at(place + kAhead)); soon != 0)
    prefetch(&entry_at(static_cast<uint32_t>(soon >> 32) - 1));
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
    if (ring_tail_.compare_exchange_strong(tail, place + 1) && evict(load_word(ring_at(at)), now, counters))
      return true;
  }
}

}  // namespace weir::conntrack
