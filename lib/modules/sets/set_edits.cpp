#include "weir/modules/sets/set_edits.h"

#include <fmt/core.h>

#include <bit>
#include <tuple>
#include <utility>

#include "weir/base/error.h"
#include "weir/cls/sets/layers.h"

namespace weir::control {
namespace {

sets::AnyRange prefix_around(FieldValue address, unsigned open_bits, bool ipv6) {
  return {address & ~low_bits(open_bits), address | low_bits(open_bits), ipv6};
}

// Sorts before every prefix that starts in the range.
SetEdits::Key first_key_in(const sets::AnyRange& range) {
  return {{range.first, low_bits(range.bits()), range.ipv6}, false};
}

bool starts_in(const SetEdits::Key& key, const sets::AnyRange& range) {
  return key.prefix.ipv6 == range.ipv6 && key.prefix.first <= range.last;
}

bool is_alike(const SetEdits::Key& left, const SetEdits::Key& right) {
  return left.prefix == right.prefix && left.in == right.in && left.timed == right.timed;
}

template <class Visit>
void for_each_edit_prefix(sets::AddressView addresses, Visit visit) {
  addresses.for_each([&](const sets::AnyRange& range) {
    sets::for_each_prefix(range, [&](FieldValue first, unsigned length) {
      visit(prefix_around(first, range.bits() - length, range.ipv6));
    });
  });
}

template <class Entries>
sets::Flattened flatten_edits(const Entries& entries) {
  std::vector<sets::Layer> layers;
  layers.reserve(entries.size());
  for (const auto& [key, edit] : entries) layers.push_back({key.prefix, key.in, edit.rank});
  return sets::flatten(std::move(layers));
}

}  // namespace

bool SetEdits::Key::operator<(const Key& other) const {
  return std::tie(prefix.ipv6, prefix.first, other.prefix.last, in, timed, slot) <
         std::tie(other.prefix.ipv6, other.prefix.first, prefix.last, other.in, other.timed, other.slot);
}

SetEdits::Session::~Session() {
  for (auto undo = journal_.rbegin(); undo != journal_.rend(); ++undo) {
    edits_.edits_.erase(undo->key);
    edits_.edits_.insert(std::move(undo->old));
  }
  if (reminders_taken_ != 0) std::make_heap(edits_.reminders_.begin(), edits_.reminders_.end(), later);
}

void SetEdits::Session::take_out(Key key) {
  Undo& undo = journal_.emplace_back(Undo{key, {}});
  undo.old = edits_.edits_.extract(key);
}

void SetEdits::Session::put(sets::AddressView addresses, bool in, Deadline expires) {
  const Edit edit{++edits_.next_rank_, expires};
  for_each_edit_prefix(addresses, [&](const sets::AnyRange& prefix) {
    insert({prefix, in, expires != Deadline()}, edit);
  });
}

// Of the edits that differ only in their slot, it keeps those that can still show: the later ones end sooner.
void SetEdits::Session::insert(Key key, Edit edit) {
  std::map<Key, Edit>& all = edits_.edits_;
  uint32_t taken = 0;
  std::optional<Entry> soonest;
  for (auto next = all.lower_bound(key); next != all.end() && is_alike(next->first, key);) {
    const Entry old = *next++;
    if (old.second.rank <= edit.rank && old.second.expires <= edit.expires) {
      take_out(old.first);
      continue;
    }
    if (old.second.expires >= edit.expires && (old.second.rank >= edit.rank || !edits_.is_contradicted(old)))
      return;
    taken |= 1U << old.first.slot;
    if (!soonest || old.second.expires < soonest->second.expires) soonest = old;
  }
  key.slot = static_cast<uint8_t>(std::countr_one(taken));
  if (soonest && key.slot == kSetEditSlots) {
    key = soonest->first;
    edit = {std::max(edit.rank, soonest->second.rank), std::max(edit.expires, soonest->second.expires)};
  }
  take_out(key);
  if (all.size() >= kMaxSetEdits) {
    throw InputError(
        fmt::format("a set may have at most {} run-time changes; put the addresses in a list, and load that",
                    kMaxSetEdits));
  }
  all.emplace(key, edit);
  if (!key.timed) return;
  edits_.reminders_.emplace_back(edit.expires, key);
  std::push_heap(edits_.reminders_.begin(), edits_.reminders_.end(), later);
}

void SetEdits::Session::cut(sets::AddressView addresses, bool in) {
  std::vector<Entry> touched = edits_.overlapping(addresses);
  std::erase_if(touched, [&](const Entry& entry) { return entry.first.in != in; });
  for (const Entry& entry : touched) take_out(entry.first);
  for (const Entry& entry : touched) {
    const sets::Addresses rest = sets::subtract(sets::Addresses::of({&entry.first.prefix, 1}), addresses);
    for_each_edit_prefix(rest, [&](const sets::AnyRange& prefix) {
      insert({prefix, in, entry.first.timed}, entry.second);
    });
  }
}

size_t SetEdits::Session::forget(sets::AddressView addresses, bool exact) {
  const size_t before = edits_.size();
  addresses.for_each([&](const sets::AnyRange& range) {
    for (auto next = edits_.edits_.lower_bound(first_key_in(range));
         next != edits_.edits_.end() && starts_in(next->first, range);) {
      const Key key = (next++)->first;
      if (exact ? key.prefix.first == range.first && key.prefix.last == range.last
                : key.prefix.last <= range.last)
        take_out(key);
    }
  });
  return before - edits_.size();
}

sets::Addresses SetEdits::Session::forget_expired(Deadline now) {
  constexpr size_t kSlice = 16384;
  std::vector<Reminder>& heap = edits_.reminders_;
  std::vector<sets::AnyRange> expired;
  while (reminders_taken_ < std::min(heap.size(), kSlice) && heap.front().first <= now) {
    const auto end = heap.end() - static_cast<ptrdiff_t>(reminders_taken_++);
    std::pop_heap(heap.begin(), end, later);
    if (!edits_.is_live(end[-1])) continue;
    expired.push_back(end[-1].second.prefix);
    take_out(end[-1].second);
  }
  return sets::Addresses::of(expired);
}

void SetEdits::Session::keep() noexcept {
  constexpr size_t kSlack = 1024;
  journal_.clear();
  std::vector<Reminder>& heap = edits_.reminders_;
  heap.erase(heap.end() - static_cast<ptrdiff_t>(std::exchange(reminders_taken_, 0)), heap.end());
  if (heap.size() <= 2 * edits_.size() + kSlack) return;
  std::erase_if(heap, [&](const Reminder& reminder) { return !edits_.is_live(reminder); });
  std::make_heap(heap.begin(), heap.end(), later);
}

bool SetEdits::is_live(const Reminder& reminder) const {
  const auto found = edits_.find(reminder.second);
  return found != edits_.end() && found->second.expires == reminder.first;
}

// Whether a later edit says the opposite of some of its addresses.
bool SetEdits::is_contradicted(const Entry& entry) const {
  return std::ranges::any_of(
      overlapping(sets::Addresses::of({&entry.first.prefix, 1})), [&](const Entry& other) {
        return other.first.in != entry.first.in && other.second.rank > entry.second.rank;
      });
}

std::optional<Deadline> SetEdits::next_expiry() const {
  return reminders_.empty() ? std::nullopt : std::optional(reminders_.front().first);
}

std::vector<SetEdits::Entry> SetEdits::overlapping(sets::AddressView region) const {
  std::map<Key, Edit> found;
  if (edits_.empty()) return {};
  region.for_each([&](const sets::AnyRange& range) {
    for (auto next = edits_.lower_bound(first_key_in(range));
         next != edits_.end() && starts_in(next->first, range); ++next) {
      found.insert(*next);
    }
    for (unsigned open_bits = 1; open_bits <= range.bits(); ++open_bits) {
      const sets::AnyRange around = prefix_around(range.first, open_bits, range.ipv6);
      for (auto next = edits_.lower_bound({around, false});
           next != edits_.end() && next->first.prefix == around; ++next) {
        found.insert(*next);
      }
    }
  });
  return {found.begin(), found.end()};
}

sets::Addresses SetEdits::over(const sets::AddressSet& list, sets::AddressView region) const {
  const sets::Flattened edits = flatten_edits(overlapping(region));
  return sets::subtract(sets::unite(list.within(region), sets::intersect(edits.in, region)), edits.out);
}

bool SetEdits::fills_family(const sets::AddressSet& list, sets::AddressView added, bool ipv6) const {
  const auto holds = [&](const sets::AnyRange& range) {
    const sets::Addresses region = sets::Addresses::of({&range, 1});
    return sets::unite(over(list, region), sets::intersect(added, region)) == region;
  };
  // A few probes spare nearly every call a walk through the whole set.
  constexpr unsigned kProbes = 17;
  const FieldValue highest = low_bits(ipv6 ? 128 : 32);
  for (unsigned probe = 0; probe < kProbes; ++probe) {
    if (!holds({highest / kProbes * probe, highest / kProbes * probe, ipv6})) return false;
  }
  return holds({0, highest, ipv6});
}

std::shared_ptr<const sets::AddressSet> SetEdits::over(std::shared_ptr<const sets::AddressSet> list) const {
  if (edits_.empty()) return list;
  const sets::Flattened edits = flatten_edits(edits_);
  return std::make_shared<sets::AddressSet>(list->with(sets::unite(edits.in, edits.out), edits.in));
}

}  // namespace weir::control
