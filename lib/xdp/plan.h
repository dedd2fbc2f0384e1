// Between the two halves of the XDP tier: tier/ plans what the kernel may decide, and PlanMaps has it do so.
#pragma once

#include <bitset>
#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "weir/base/counter.h"
#include "weir/modules/sampling/stream_picker.h"
#include "weir/packet/burst.h"
#include "weir/packet/match.h"
#include "weir/packet/port_spec.h"

namespace weir {

// Of the entries that a packet meets, the one with the lowest rank applies. It leads to a slot, which has the
// rule's action and counters. The rank of a drop is one higher than this, so that a list needs no more to
// drop.
using PlanRank = uint32_t;
inline constexpr PlanRank kNoRank = UINT32_MAX;
constexpr PlanRank rank_of_slot(uint32_t slot) { return 2 * slot; }

enum class XdpAction : uint8_t {
  Unknown,  // only a worker could tell
  Drop,
  Pass,
  GoOn,  // to a later stage
  Send   // it is not for this host
};

struct PlannedRule {
  XdpAction action = XdpAction::Unknown;
  XdpAction held = XdpAction::Unknown;  // while no worker is there
  uint8_t next_group = 0;               // for GoOn
  bool monitors = false;
  bool leaves_fragments = false;  // to the workers
  bool leaves_first_fragments = false;
  bool leaves_hidden_protocols = false;  // see plan_format.h
};

enum class XdpTracking : uint8_t { None, Host, InWorkers };

// Whether an entry takes part while no worker is there.
enum class Holding : uint8_t {
  Always,
  Never,    // it must not hide the entries behind it
  BothWays  // a packet must pass with it and without it
};

template <class Value>
struct RankedSpan {
  Value low;
  Value high;
  PlanRank rank;
};

// Entries that differ only in their key field.
struct PlanGroup {
  Bytes match;               // what they share; it names no set
  std::optional<Field> key;  // an address or a port; without one, the group is a single entry
  PlanRank first = kNoRank;  // the lowest rank in it
  bool tracked = false;      // it needs the packet's connection
  Holding holding = Holding::Always;
  bool takes_patches = false;  // its tables have room for them
  // The values of the key. They may overlap.
  std::vector<RankedSpan<uint32_t>> narrow;
  std::vector<RankedSpan<FieldValue>> wide;  // IPv6
};

using QueueSet = std::bitset<kMaxQueues>;

// Queues of one port whose packets go through the same stages.
struct QueueClass {
  PortIndex port = 0;
  QueueSet queues;
  uint64_t groups = 0;  // a bit for each that applies
};

struct XdpPlan {
  std::vector<PlanGroup> groups;  // in order of `first`
  std::vector<QueueClass> queue_classes;
  std::vector<PlannedRule> rules;  // by slot
  XdpTracking tracking = XdpTracking::None;
  // While no worker is there.
  bool passes_unknown = false;
  bool passes_malformed = false;
};

// What a plan may hold. Groups and tests cost time for every packet, and the others memory.
struct PlanLimits {
  size_t groups = 48;
  size_t queue_classes = 255;
  size_t tests_in_match = 96;
  size_t tests = 1000;
  size_t slots = 1 << 20;
  size_t spans = 12'000'000;  // a wide one counts as kWideSpanCost
};
inline constexpr size_t kWideSpanCost = 4;

// The most tests that the kernel needs for a term of a group's match.
constexpr size_t xdp_tests_for(const Term& term) {
  const size_t words = term.slices().size();
  return (term.negated ? 2 : 1) + (term.form == Term::Form::Range && words > 1 ? 4 * words : words);
}

// So many changed rules, with matches of at most PlanLimits::tests_in_match, may wait for the next plan.
inline constexpr size_t kMostPending = 32;

// A new rank, or kNoRank, for some addresses of a group that takes patches.
struct RankPatch {
  size_t group = 0;
  bool ipv6 = false;
  RankedSpan<FieldValue> span{};
};

// A plan as the kernel holds it. Any thread may read its counters.
class LoadedPlan {
 public:
  virtual ~LoadedPlan() = default;
  virtual Traffic counted_by(uint32_t slot) const noexcept = 0;
  virtual Traffic decided_in(size_t queue_class, size_t group, bool passed) const noexcept = 0;
  virtual void sample(uint32_t slot, uint32_t one_in) noexcept = 0;  // 0 for never, as at first
  // For a slot that goes on: whether its packets are left to the workers instead.
  virtual void divert(uint32_t slot, bool to_workers) noexcept = 0;

  // The entries from this rank on decide nothing any more. While no worker is there, their packets are
  // dropped.
  virtual void invalidate(PlanRank from) noexcept = 0;
  // The same for the packets that meet `match` alone, which names no set and no note. They are dropped only
  // if the change `tightens`.
  virtual void add_pending(ByteView match, PlanRank from, bool tightens) = 0;
  // For an exempted change that tightens: while no worker is there, just its packets are dropped. Returns
  // false if there is no room, and all exempted packets are then dropped.
  virtual bool log_change(ByteView match, PlanRank from) noexcept = 0;
  virtual void overflow_log() noexcept = 0;

  // Changes the tables in place, so that each packet meets all of the patches or none. They do not overlap.
  // Returns false, with nothing changed, from the time that the room for them has run out.
  virtual bool patch(std::span<const RankPatch> patches) = 0;
};

struct PlanSample {
  unsigned side = 0;
  uint32_t slot = 0;
  std::optional<uint32_t> monitor;  // the slot of the last monitoring rule that it met
  uint32_t one_in = 1;
  PortIndex port = 0;
  uint32_t wire_length = 0;
  std::span<const uint8_t> frame;
};

// One for the sample stream.
struct KernelSample {
  std::optional<unsigned> side;  // unset if the slot is the flow table's
  uint32_t slot = 0;
  uint32_t weight = 1;
  std::chrono::nanoseconds time{0};  // on the steady clock
  PortIndex port = 0;
  uint32_t wire_length = 0;
  std::span<const uint8_t> frame;
};

struct Enforcement {
  unsigned side = 0;
  PlanRank limit = 0;  // beside the workers, only the entries below this rank apply
  bool sampling = false;
  bool has_pending = false;
};

// The kernel's side. It has room for two plans, on sides 0 and 1, so that one is made while the other is in
// force. load and unload are slow, and may run on a second thread; the rest is for the policy's writer.
class KernelPlans {
 public:
  virtual ~KernelPlans() = default;

  virtual PlanLimits limits() const = 0;
  // By port, the queues whose packets would otherwise reach a worker.
  virtual const std::vector<QueueSet>& queues() const = 0;

  // Throws if the kernel has no room.
  virtual std::unique_ptr<LoadedPlan> load(unsigned side, XdpPlan plan) = 0;
  // Returns once no packet uses that side, so its counters are final.
  virtual void unload(unsigned side) = 0;

  // From now on packets meet that plan, or none. One store.
  virtual void enforce(std::optional<Enforcement> plan) noexcept = 0;

  // While set, no plan decides a TCP reset ahead of the workers, unless it drops all of the same addresses.
  virtual void leave_resets(bool to_workers) noexcept = 0;

  // Keeps the plans of `sides`, a bit for each, from deciding any packet that may meet `match`, and few
  // others. Returns false if the match is too broad for that, or there are too many.
  virtual bool exempt(unsigned sides, ByteView match) noexcept = 0;
  virtual void forget_exemptions(unsigned side) noexcept = 0;  // not of the side in force

  // Visits some or all of the samples that wait, and returns how many were lost since the last call.
  virtual uint64_t take_samples(bool all, const std::function<void(const PlanSample&)>& visit) = 0;

  // The same for the sample stream, whose `visit` must not throw.
  virtual uint64_t take_stream(bool all, const std::function<void(const KernelSample&)>& visit) noexcept = 0;
  virtual void pace_stream(weir_stream_pace pace) noexcept = 0;
};

}  // namespace weir
