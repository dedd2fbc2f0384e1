// The connections, in fixed memory that all workers share without locks.
//
// An index leads from each of a connection's two tuples to its entry. One word of the entry, its status, says
// whether it lives, how far it has come and when it ends, and every change is one compare-and-swap of that
// word. Entries are used again at once: a reader looks at the status before and after it reads the tuples,
// and a new generation tells it that they were another connection's.
//
// To insert, a thread puts a pending entry in the index and then looks for rivals with either tuple. Of two
// that race, at least one sees the other, and cancels it unless it already lives. So no tuple ever belongs to
// two connections, and nobody waits for a thread that has stalled.
//
// Each new connection takes the next place in a ring as long as the budget, and evicts the one that was there
// unless that has been confirmed since. A full table also gives up connections that are spent.
#pragma once

#include <atomic>
#include <optional>
#include <utility>

#include "weir/base/counter.h"
#include "weir/base/zeroed_block.h"
#include "weir/modules/conntrack/clock.h"

namespace weir::conntrack {

// What one thread has done to a table.
struct alignas(64) TableCounters {
  Counter created;
  Counter confirmed;
  Counter expired;
  Counter evicted;
  Counter flushed;
  Counter reopened;        // a SYN took the place of a closed connection
  Counter confirmed_gone;  // the part of those four that had been confirmed
};

// Names a connection for as long as it lasts, and nothing after that.
struct Handle {
  uint32_t entry = UINT32_MAX;
  uint32_t generation = 0;
};

// A copy, as it was at one moment.
struct Connection {
  Tuple original;
  Tuple reply;
  Progress progress = 0;
  Tick expires = 0;
  Traits traits = 0;
  Peer peers[2];  // of TCP, by the direction in which each sends

  bool is_translated() const noexcept { return reply != original.inverse(); }
};

// Whether a connection has done its work, as far as can be told, and has been quiet since for `quiet`.
inline bool is_spent(const Settings& settings, const Tuple& tuple, Traits traits, Progress progress,
                     Tick expires, Tick now, Tick quiet) noexcept {
  const Progress went_on = (traits & trait::kQuestion) != 0 ? 0 : progress::kRepeated;
  const bool done = tuple.is_tcp() ? is_closed(progress)
                                   : (progress & (progress::kAnswered | went_on)) == progress::kAnswered;
  return done && expiry_of(settings, tuple, traits, progress, now) >= expires + quiet;
}

class Mappings;

// Any number of threads may use it at once, each with a TableCounters of its own.
class Table {
 public:
  struct Hit {
    Handle handle;
    Progress progress = 0;
    Traits traits = 0;
    Tick expires = 0;
    bool reply = false;
    bool admitted = false;  // set by find_packet: it is no TCP segment outside the windows
    Tuple other;            // the tuple of the other direction
  };
  enum class Insertion : uint8_t { Done, OriginalTaken, ReplyTaken, Full };

  // It tells `mappings` when one of their users ends. With `buckets`, an insertion may fail before it is
  // full.
  Table(uint32_t size, uint32_t budget, Mappings* mappings = nullptr, uint32_t buckets = 0);

  uint32_t size() const noexcept { return size_; }
  uint32_t budget() const noexcept { return budget_; }
  size_t memory_bytes() const noexcept;                                             // once it has been full
  uint32_t used() const noexcept { return used_.load(std::memory_order_acquire); }  // entries lie below it

  // Each starts to fetch what the next needs: hash, guess_entry, find_packet. The last sets `hit.other` only
  // for a translated connection.
  uint64_t hash(const Tuple& tuple) const noexcept;
  uint32_t guess_entry(uint64_t hashed) const noexcept;
  bool find_packet(const Tuple& tuple, const Segment& segment, uint64_t hashed, uint32_t guess, Tick now,
                   Hit& hit) const noexcept;
  bool find(const Tuple& tuple, uint64_t hashed, Tick now, Hit& hit) const noexcept;
  bool find(const Tuple& tuple, Tick now, Hit& hit) const noexcept {
    return find(tuple, hash(tuple), now, hit);
  }

  // Nothing unless a connection lives in that entry.
  std::optional<std::pair<Handle, Connection>> read(uint32_t entry, Tick now) const noexcept;

  // Only `settings` can tell it which connections are spent.
  Insertion insert(const Connection& connection, Tick now, TableCounters& counters,
                   const Settings* settings = nullptr) noexcept;

  // Notes a packet. `tuple` is either of the connection's.
  void advance(Handle handle, const Tuple& tuple, bool reply, const Segment& segment,
               const Settings& settings, Tick now, TableCounters& counters) noexcept;

  // False if the connection had gone.
  bool add_progress(Handle handle, Progress more) noexcept;

  // For a table whose clock stands at 1: an entry's expiry then counts its users, and it ends with the last.
  bool add_user(Handle handle) noexcept;
  void remove_user(Handle handle) noexcept;

  // `reason` is one of the counters's counters. False if the connection had gone.
  bool remove(Handle handle, Counter& reason, TableCounters& counters) noexcept;

  // Frees those of the next `count` entries that have expired, and with `settings` those that are spent.
  void sweep(uint32_t count, Tick now, TableCounters& counters, const Settings* settings = nullptr) noexcept;

 private:
  struct Status;
  struct Entry;
  struct Ipv6Part;
  static constexpr uint32_t kNone = UINT32_MAX;

  Entry& entry_at(uint32_t entry) const noexcept;
  Ipv6Part& ipv6_part(uint32_t entry) const noexcept;
  uint32_t* bucket_of(uint64_t hashed) const noexcept;
  uint32_t tag_of(uint64_t hashed) const noexcept;
  unsigned candidates(uint64_t hashed) const noexcept;
  void get_tuple(uint32_t entry, unsigned direction, Tuple& tuple) const noexcept;
  Tuple tuple_at(uint32_t entry, unsigned direction) const noexcept;
  bool match(uint32_t reference, const Tuple& tuple, Tick now, Hit& hit) const noexcept;
  void change_progress(Handle handle, const Tuple& tuple, bool reply, const Segment& segment,
                       const Settings& settings, Tick now, TableCounters& counters) noexcept;
  void put_tuple(uint32_t entry, unsigned direction, const Tuple& tuple) noexcept;

  std::optional<Insertion> try_insert(const Connection& connection, Tick now, TableCounters& counters,
                                      const Settings* settings) noexcept;
  bool claim_slot(uint32_t entry, unsigned direction, uint64_t hashed) noexcept;
  bool has_rival(uint32_t own, const Tuple& tuple, uint64_t hashed, Tick now,
                 TableCounters& counters) noexcept;
  bool end(uint32_t entry, Status seen, Counter& reason, TableCounters& counters) noexcept;
  void release(uint32_t entry) noexcept;
  uint32_t take_free() noexcept;
  uint32_t take_entry(Tick now, TableCounters& counters, const Settings* settings) noexcept;
  void join_ring(Handle handle, Tick now, TableCounters& counters) noexcept;
  void prefetch_victims(uint32_t place, uint32_t like) const noexcept;
  void leave_ring(Handle handle) noexcept;
  uint64_t& ring_at(uint64_t place) const noexcept;
  bool evict(uint64_t ring_word, Tick now, TableCounters& counters) noexcept;
  bool evict_oldest(Tick now, TableCounters& counters) noexcept;

  const uint32_t size_;
  const uint32_t budget_;
  const uint32_t buckets_;
  const uint32_t reference_mask_;  // a slot holds entry << 1 | direction here, and bits of the hash above
  Mappings* const mappings_;
  KeyedHash keyed_hash_;
  ZeroedBlock index_;
  ZeroedBlock entries_;
  ZeroedBlock ipv6_parts_;  // apart, so that IPv4 never touches them
  ZeroedBlock ring_;

  alignas(64) std::atomic<uint64_t> free_ = kNone;  // the top of a stack, under a count of its changes
  std::atomic<uint32_t> used_ = 0;
  std::atomic<uint64_t> ring_head_ = 0;
  std::atomic<uint64_t> ring_tail_ = 0;
  std::atomic<uint64_t> swept_ = 0;
};

}  // namespace weir::conntrack
