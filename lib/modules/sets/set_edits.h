#pragma once

#include <map>
#include <optional>

#include "weir/cls/sets/address_set.h"
#include "weir/pipeline/spec.h"

namespace weir::control {

inline constexpr size_t kMaxSetEdits = 4'000'000;
inline constexpr unsigned kSetEditSlots = 32;

// The prefixes that were added to one set or removed from it at run time. They lie over its list, whichever
// that is, and where two overlap the later wins until it ends. So an edit that is made again for a shorter
// time leaves the longer one under it. Server thread only.
class SetEdits {
 public:
  struct Key {
    sets::AnyRange prefix;
    bool in = true;
    bool timed = false;  // so that it covers a lasting edit of the same prefix, and does not replace it
    uint8_t slot = 0;    // tells apart timed edits that are otherwise alike
    // A prefix comes just before those inside it.
    bool operator<(const Key& other) const;
  };
  struct Edit {
    uint64_t rank = 0;
    Deadline expires;  // the clock's epoch for never
  };
  using Entry = std::pair<Key, Edit>;

  // Takes back what was done through it, unless it is kept.
  class Session {
   public:
    explicit Session(SetEdits& edits) : edits_(edits) {}
    ~Session();
    Session(const Session&) = delete;
    Session& operator=(const Session&) = delete;

    // Throws InputError past kMaxSetEdits.
    void put(sets::AddressView addresses, bool in, Deadline expires);
    // Takes `addresses` out of every edit that puts them in, or every one that keeps them out.
    void cut(sets::AddressView addresses, bool in);
    // Forgets the edits that lie wholly inside `addresses`, and tells how many there were.
    size_t forget(sets::AddressView addresses, bool exact = false);  // `exact` spares narrower edits
    // Forgets a slice of those that are due, and gives their addresses.
    sets::Addresses forget_expired(Deadline now);
    void keep() noexcept;

    // Each key that it has put or forgotten, until it is kept.
    template <class Visit>
    void for_each_key(Visit visit) const {
      for (const Undo& undo : journal_) visit(undo.key);
    }

   private:
    struct Undo {
      Key key;
      std::map<Key, Edit>::node_type old;
    };
    void insert(Key key, Edit edit);
    void take_out(Key key);

    SetEdits& edits_;
    std::vector<Undo> journal_;
    size_t reminders_taken_ = 0;  // they wait behind the heap
  };

  size_t size() const { return edits_.size(); }
  const std::map<Key, Edit>& all() const { return edits_; }
  std::vector<Entry> overlapping(sets::AddressView region) const;
  std::optional<Deadline> next_expiry() const;

  // What `list` with these edits holds inside `region`, and everywhere.
  sets::Addresses over(const sets::AddressSet& list, sets::AddressView region) const;
  std::shared_ptr<const sets::AddressSet> over(std::shared_ptr<const sets::AddressSet> list) const;
  // Whether `list` with these edits, and `added` over them, holds every address of the family.
  bool fills_family(const sets::AddressSet& list, sets::AddressView added, bool ipv6) const;

 private:
  // The edit's own deadline has the last word, so a reminder for one that was renewed or undone is harmless.
  using Reminder = std::pair<Deadline, Key>;
  static bool later(const Reminder& left, const Reminder& right) { return left.first > right.first; }
  bool is_live(const Reminder& reminder) const;

  bool is_contradicted(const Entry& entry) const;

  std::map<Key, Edit> edits_;
  std::vector<Reminder> reminders_;  // a heap
  uint64_t next_rank_ = 0;
};

}  // namespace weir::control
