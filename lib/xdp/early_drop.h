// Between the two halves of early drop: tier/ decides what the kernel may drop, and DropMaps has it do so.
#pragma once

#include <bitset>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "weir/base/counter.h"
#include "weir/packet/burst.h"
#include "weir/packet/match.h"
#include "weir/packet/port_spec.h"

namespace weir {

// Of the entries that a packet meets, the one with the lowest rank decides. A drop has a slot for its
// counters. A guard stands for a rule that only user space can apply, and sends the packet there.
using DropRank = uint32_t;
inline constexpr DropRank kNoRank = UINT32_MAX;
constexpr DropRank rank_of_drop(uint32_t slot) { return 2 * slot + 1; }
constexpr DropRank rank_of_guard(uint32_t next_slot) { return 2 * next_slot; }

template <class Value>
struct RankedSpan {
  Value low;
  Value high;
  DropRank rank;
};

// Entries that differ only in their key field.
struct DropGroup {
  Bytes match;               // what they share; it names no set
  std::optional<Field> key;  // an address or a port; without one, the group is a single entry
  DropRank first = kNoRank;  // the lowest rank in it
  // The values of the key. They may overlap.
  std::vector<RankedSpan<uint32_t>> narrow;
  std::vector<RankedSpan<FieldValue>> wide;  // IPv6
};

using QueueSet = std::bitset<kMaxQueues>;

// Queues of one port whose packets go through the same stages.
struct QueueClass {
  PortIndex port = 0;
  QueueSet queues;
  uint32_t groups = 0;  // a bit for each that applies
};

struct DropPlan {
  std::vector<DropGroup> groups;  // in order of `first`
  std::vector<QueueClass> queue_classes;
  uint32_t slots = 0;
};

// What a plan may hold. Groups and tests cost time for every packet, and the others memory.
struct DropLimits {
  size_t groups = 24;
  size_t queue_classes = 255;
  size_t tests_in_match = 96;
  size_t tests = 512;
  size_t slots = 1 << 20;
  size_t spans = 12'000'000;  // a wide one counts as kWideSpanCost
};
inline constexpr size_t kWideSpanCost = 4;

// The most tests that the kernel needs for a term of a group's match.
constexpr size_t drop_tests_for(const Term& term) {
  const size_t words = term.slices().size();
  return 1 + (term.form == Term::Form::Range && words > 1 ? 4 * words : words);
}

// A plan as the kernel holds it. Any thread may use it.
class LoadedDrops {
 public:
  virtual ~LoadedDrops() = default;
  virtual Traffic dropped_by(uint32_t slot) const noexcept = 0;
  virtual Traffic dropped_in(size_t queue_class, size_t group) const noexcept = 0;
  virtual void sample(uint32_t slot, uint32_t one_in) noexcept = 0;  // 0 for never, as at first
};

struct DropSample {
  unsigned side = 0;
  uint32_t slot = 0;
  uint32_t one_in = 1;
  PortIndex port = 0;
  uint32_t wire_length = 0;
  std::span<const uint8_t> frame;
};

// The kernel's side. It has room for two plans, on sides 0 and 1, so that one is made while the other is in
// force. load and unload are slow, and may run on a second thread; the rest is for the policy's writer.
class EarlyDropper {
 public:
  virtual ~EarlyDropper() = default;

  virtual DropLimits limits() const = 0;
  // By port, the queues whose packets would otherwise reach a worker.
  virtual const std::vector<QueueSet>& queues() const = 0;

  // Throws if the kernel has no room.
  virtual std::unique_ptr<LoadedDrops> load(unsigned side, DropPlan plan) = 0;
  // Returns once no packet uses that side, so its counters are final.
  virtual void unload(unsigned side) = 0;

  // From now on packets meet the entries of that side whose rank is below `limit`. One store.
  virtual void enforce(unsigned side, DropRank limit, bool sampling) noexcept = 0;

  // Keeps the plans of `sides`, a bit for each, from dropping any packet that may meet `match`, and few
  // others. A store or two for each address. Returns false if the match is too broad for that, or there are
  // too many.
  virtual bool exempt(unsigned sides, ByteView match) noexcept = 0;
  virtual void forget_exemptions(unsigned side) noexcept = 0;  // not of the side in force

  // Visits some or all of the samples that wait, and returns how many were lost since the last call.
  virtual uint64_t take_samples(bool all, const std::function<void(const DropSample&)>& visit) = 0;
};

}  // namespace weir
