#include "weir/modules/conntrack/table.h"

#include "weir/base/error.h"
#include "weir/base/prefetch.h"
#include "weir/modules/conntrack/mappings.h"
#include "weir/modules/conntrack/table_entry.h"

namespace weir::conntrack {
namespace {

// A full table has 2.7 tuples to a bucket, so that one bucket in 200 million would need more slots.
constexpr unsigned kSlots = 16;
constexpr uint32_t buckets_for(uint32_t size) { return size - size / 4 + 1; }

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

Table::Table(uint32_t size, uint32_t budget, Mappings* mappings, uint32_t buckets)
    : size_(size),
      budget_(budget),
      buckets_(buckets != 0 ? buckets : buckets_for(size)),
      reference_mask_(std::bit_ceil(2 * size) - 1),
      mappings_(mappings),
      index_(size_t{buckets_} * kSlots * sizeof(uint32_t)),
      entries_(size * sizeof(Entry)),
      ipv6_parts_(size * sizeof(Ipv6Part)),
      ring_(budget * sizeof(uint64_t)) {
  static_assert(sizeof(Entry) == 64);
}

size_t Table::memory_bytes() const noexcept {
  return index_.size() + entries_.size() + ipv6_parts_.size() + ring_.size();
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

void Table::put_tuple(uint32_t entry, unsigned direction, const Tuple& tuple) noexcept {
  store_word(entry_at(entry).addresses[direction], tuple.addresses[0]);
  store_word(entry_at(entry).ports[direction], tuple.ports);
  for (unsigned part = 1; tuple.is_ipv6() && part < 4; ++part)
    store_word(ipv6_part(entry).addresses[direction][part - 1], tuple.addresses[part]);
}

uint64_t Table::hash(const Tuple& tuple) const noexcept {
  // The lowest bit, which no tag has, tells guess_entry the family.
  const uint64_t hashed = hash_tuple(tuple, keyed_hash_) >> 1 << 1 | (tuple.is_ipv6() ? 1 : 0);
  prefetch(bucket_of(hashed));
  return hashed;
}

uint32_t Table::guess_entry(uint64_t hashed) const noexcept {
  uint32_t reference = kNone;
  for (const unsigned slot : Bits(candidates(hashed))) {
    reference = load_word(bucket_of(hashed)[slot]) & reference_mask_;
    prefetch(&entry_at(reference >> 1));
    if ((hashed & 1) == 0) continue;
    prefetch(&ipv6_part(reference >> 1).addresses[0][0]);
    prefetch(&ipv6_part(reference >> 1).addresses[1][2]);
  }
  return reference;
}

// The caller must look at the status again, once it has read what it needs.
[[gnu::always_inline]] inline bool Table::match(uint32_t reference, const Tuple& tuple, Tick now,
                                                Hit& hit) const noexcept {
  const uint32_t entry = reference >> 1;
  const unsigned direction = reference & 1;
  const Entry& held = entry_at(entry);
  const Status status = held.status();
  const uint32_t word = load_word(held.kind_and_traits);
  const uint32_t kind = direction != 0 ? Tuple::inverse_kind(word) : word;
  uint64_t different = (load_word(held.addresses[direction]) ^ tuple.addresses[0]) |
                       (load_word(held.ports[direction]) ^ tuple.ports) |
                       ((kind & ~trait::kAll) ^ tuple.kind);
  for (unsigned part = 1; tuple.is_ipv6() && part < 4; ++part)
    different |= load_word(ipv6_part(entry).addresses[direction][part - 1]) ^ tuple.addresses[part];
  if (different != 0 || !status.lives_at(now)) return false;
  // The caller reads these at once, which would stall if they were written in other pieces.
  hit.handle = std::bit_cast<Handle>(uint64_t{status.generation()} << 32 | entry);
  hit.progress = status.progress();
  hit.traits = word & trait::kAll;
  hit.expires = status.expires();
  hit.reply = direction != 0;
  return true;
}

bool Table::find(const Tuple& tuple, uint64_t hashed, Tick now, Hit& hit) const noexcept {
  for (const unsigned slot : Bits(candidates(hashed))) {
    const uint32_t reference = load_word(bucket_of(hashed)[slot]) & reference_mask_;
    if (!match(reference, tuple, now, hit)) continue;
    get_tuple(reference >> 1, ~reference & 1, hit.other);
    if (entry_at(reference >> 1).status().is(hit.handle)) return true;
  }
  return false;
}

bool Table::find_packet(const Tuple& tuple, const Segment& segment, uint64_t hashed, uint32_t guess, Tick now,
                        Hit& hit) const noexcept {
  if (guess == kNone) return false;
  bool found = match(guess, tuple, now, hit);
  if (found && (hit.traits & trait::kTranslated) != 0) get_tuple(guess >> 1, ~guess & 1, hit.other);
  found = found && entry_at(guess >> 1).status().is(hit.handle);
  if (!found && !find(tuple, hashed, now, hit)) return false;
  const Entry& held = entry_at(hit.handle.entry);
  const Peer receiver = held.peer(hit.reply ? 0 : 1);
  hit.admitted = segment.flags == 0 ||
                 admits(hit.progress, hit.reply, segment, held.peer(hit.reply ? 1 : 0), receiver) ||
                 held.is_answer_to_restart(segment, receiver);
  return true;
}

std::optional<std::pair<Handle, Connection>> Table::read(uint32_t entry, Tick now) const noexcept {
  const Status status = entry_at(entry).status();
  if (!status.lives_at(now)) return std::nullopt;
  const Handle handle{entry, status.generation()};
  const Entry& held = entry_at(entry);
  const Connection connection{tuple_at(entry, 0), tuple_at(entry, 1), status.progress(),
                              status.expires(),   held.traits(),      {held.peer(0), held.peer(1)}};
  if (!entry_at(entry).status().is(handle)) return std::nullopt;
  return std::pair(handle, connection);
}

Table::Insertion Table::insert(const Connection& connection, Tick now, TableCounters& counters,
                               const Settings* settings) noexcept {
  constexpr unsigned kMostTries = 64;
  for (unsigned tries = 0; tries < kMostTries; ++tries) {
    if (const std::optional<Insertion> result = try_insert(connection, now, counters, settings))
      return *result;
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
                                                  TableCounters& counters,
                                                  const Settings* settings) noexcept {
  const uint64_t original = hash(connection.original);
  const uint64_t reply = hash(connection.reply);
  Hit hit;
  if (find(connection.original, original, now, hit)) return Insertion::OriginalTaken;
  if (find(connection.reply, reply, now, hit))
    return hit.other == connection.original ? Insertion::OriginalTaken : Insertion::ReplyTaken;
  const uint32_t entry = take_entry(now, counters, settings);
  if (entry == kNone) return Insertion::Full;

  Entry& own = entry_at(entry);
  const Handle handle{entry, own.status().generation()};
  put_tuple(entry, 0, connection.original);
  put_tuple(entry, 1, connection.reply);
  store_word(own.kind_and_traits, connection.original.kind | connection.traits);
  for (const unsigned direction : {0, 1})
    own.set_peer(direction, own.peer(direction), connection.peers[direction]);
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
    if (swap_word(bucket[slot], 0, tag_of(hashed) | entry << 1 | direction)) return true;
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

// Most packets are plain segments of an open connection.
void Table::advance(Handle handle, const Tuple& tuple, bool reply, const Segment& segment,
                    const Settings& settings, Tick now, TableCounters& counters) noexcept {
  constexpr Progress kOpen = progress::kAnswered | progress::kConfirmed;
  Entry& held = entry_at(handle.entry);
  const auto& seconds = (held.traits() & trait::kTranslated) != 0 ? settings.nat_seconds : settings.seconds;
  const Tick expires = now + seconds[static_cast<unsigned>(Timeout::TcpEstablished)] * kTicksInSecond;
  const uint64_t seen = held.status().bits;
  if (segment.flags != Segment::kAck ||
      static_cast<uint32_t>(seen) != Status::of(Status::Live, handle.generation, kOpen).bits)
    return change_progress(handle, tuple, reply, segment, settings, now, counters);
  const unsigned direction = reply ? 1 : 0;
  const Peer before = held.peer(direction);
  Peer sender = before;
  sender.follow(segment, load_word(held.peers[direction ^ 1].bits));
  held.set_peer(direction, before, sender);
  // If this fails, another worker has just set it.
  if (Status{seen}.expires() - expires > 1)
    held.change({seen}, Status::of(Status::Live, handle.generation, kOpen, expires));
}

// A scrubber sees one direction, so all its segments come here. Calls would pass the peers through memory.
[[gnu::flatten]] void Table::change_progress(Handle handle, const Tuple& tuple, bool reply,
                                             const Segment& segment, const Settings& settings, Tick now,
                                             TableCounters& counters) noexcept {
  Entry& held = entry_at(handle.entry);
  for (Status seen = held.status(); seen.is(handle); seen = held.status()) {
    Progress next = seen.progress();
    if (segment.flags != 0) {
      const unsigned direction = reply ? 1 : 0;
      const Peer sender_before = held.peer(direction), receiver_before = held.peer(direction ^ 1);
      Peer sender = sender_before, receiver = receiver_before;
      if (segment.flags == Segment::kSyn && seen.is_confirmed())
        store_word(held.ring_place, segment.sequence + 1);
      if (segment.has(Segment::kAck) && !held.is_answer_to_restart(segment, receiver))
        receiver.bits &= ~Peer::kMayHaveRestarted;
      next = advance_tcp(next, reply, segment, sender, receiver);
      held.set_peer(direction, sender_before, sender);
      if (next == progress::kUnproven) return;
      if (segment.has(Segment::kSyn)) held.set_peer(direction ^ 1, receiver_before, receiver);
    } else if (!tuple.is_tcp()) {
      next = advance_other(next, reply);
    }
    const Status wanted = Status::of(Status::Live, handle.generation, next,
                                     expiry_of(settings, tuple, held.traits(), next, now));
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

bool Table::add_progress(Handle handle, Progress more) noexcept {
  Entry& held = entry_at(handle.entry);
  for (Status seen = held.status(); seen.is(handle); seen = held.status()) {
    if ((more & ~seen.progress()) == 0 || held.change(seen, {seen.bits | more})) return true;
  }
  return false;
}

bool Table::add_user(Handle handle) noexcept {
  Entry& held = entry_at(handle.entry);
  for (Status seen = held.status(); seen.is(handle); seen = held.status()) {
    if (held.change(seen, Status::of(Status::Live, handle.generation, seen.progress(), seen.expires() + 1)))
      return true;
  }
  return false;
}

void Table::remove_user(Handle handle) noexcept {
  Entry& held = entry_at(handle.entry);
  TableCounters unread;
  for (Status seen = held.status(); seen.is(handle); seen = held.status()) {
    const Status fewer = Status::of(Status::Live, handle.generation, seen.progress(), seen.expires() - 1);
    if (fewer.expires() == 0 ? end(handle.entry, seen, unread.expired, unread) : held.change(seen, fewer))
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
  if ((entry_at(entry).traits() & trait::kMapped) != 0) mappings_->release(tuple_at(entry, 1).inverse());
  release(entry);
  return true;
}

void Table::release(uint32_t entry) noexcept {
  Entry& held = entry_at(entry);
  for (const unsigned direction : {0, 1}) {
    const uint64_t hashed = hash(tuple_at(entry, direction));
    uint32_t* const bucket = bucket_of(hashed);
    for (const unsigned slot : Bits(slots_with(bucket, ~0U, tag_of(hashed) | entry << 1 | direction)))
      store_word(bucket[slot], 0);
  }
  for (uint64_t top = free_.load();;) {
    store_word(held.next_free(), static_cast<uint32_t>(top));
    if (free_.compare_exchange_weak(top, ((top >> 32) + 1) << 32 | entry)) return;
  }
}

}  // namespace weir::conntrack
