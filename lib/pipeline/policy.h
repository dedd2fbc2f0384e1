#pragma once

#include <array>
#include <functional>
#include <memory>
#include <optional>
#include <span>

#include "weir/base/counter.h"
#include "weir/cls/stage.h"
#include "weir/packet/parser.h"
#include "weir/pipeline/action.h"
#include "weir/pipeline/hop_event.h"
#include "weir/pipeline/offload.h"
#include "weir/pipeline/spec.h"

namespace weir {

class OutcomePool;
class RuleTable;
struct PolicyState;

struct PolicyOptions {
  std::vector<std::string> ports;
  unsigned workers = 1;
  // Past this much memory awaiting a grace period, the policy is congested.
  size_t max_retired_bytes = size_t{64} << 20;
  // When this many sequence numbers are used up, the run-time rules are numbered afresh.
  uint64_t runtime_sequences = kFirstRuntimeSequence;
};

struct Transaction {
  // If set, it comes first. A stage that keeps its name and type keeps its rules; any other starts empty.
  const Layout* layout = nullptr;
  std::span<const Change> changes;      // in order, each seeing those before it
  bool dry_run = false;                 // find the errors, and change nothing
  const sets::Catalog* sets = nullptr;  // if set, all the sets from now on
};

// A rule in force. The views last until the next commit or maintain.
struct RuleInfo {
  RuleSpec spec;
  Traffic traffic;
  std::optional<Traffic> policed;  // the part of it that exceeded the rule's `police`, if it has one
  RuleId id = kNoRule;
};

struct PolicyTotals {
  Traffic received;  // the sum of `verdicts`
  std::array<Traffic, kVerdictCount> verdicts;
  Traffic unmatched;     // took the `default` verdict
  Traffic early;         // dropped before it reached a worker; part of the verdict `drop`
  Traffic passed_early;  // likewise, and part of `pass`
  std::array<Traffic, kMalformedCauses> malformed;
  std::array<Traffic, kDropCauses> drops;  // by actions
  Traffic copies;  // made by `mirror` and by forwarding to several ports; no part of `received`
  std::array<uint64_t, kHopEvents> hop_events{};
  uint64_t cache_hits = 0;
  uint64_t cache_misses = 0;
};

// The rules in force and their counters. One thread at a time, the writer, calls everything here. Workers
// (see worker.h) run beside it without ever waiting, and must be gone before it is destroyed.
class Policy {
 public:
  explicit Policy(PolicyOptions options);  // starts with an empty Layout
  ~Policy();
  Policy(const Policy&) = delete;
  Policy& operator=(const Policy&) = delete;

  // Applies all of the transaction and returns no errors, or applies none of it and lists each bad change. A
  // bad layout throws InputError and a failed allocation std::bad_alloc, also with nothing changed. Every
  // burst that starts after the return sees the new rules. Waits while congested().
  [[nodiscard]] std::vector<ChangeError> commit(const Transaction& transaction);

  // Whether a stalled worker holds back so much memory that commit would wait.
  bool congested();

  // Frees what the workers have left, and does a short slice of the stages' background work. Call it between
  // commits, and again after the time it returns even if there are none.
  std::chrono::milliseconds maintain();

  Version version() const;
  const std::vector<std::string>& ports() const;
  const Layout& layout() const;
  size_t retired_bytes() const;

  // The sets in force. A copy of the catalog, or of one of its pointers, may go to any thread.
  const sets::Catalog& sets() const;

  // The modules' state.
  PolicyParts parts() const;

  template <class Part>
  Part& part() const {
    return find_part<Part>(parts());
  }

  // A stage goes by its place in layout().stages.
  std::optional<size_t> find_stage(std::string_view name) const;
  size_t rule_count(size_t stage) const;
  std::optional<RuleInfo> find_rule(size_t stage, std::string_view name) const;
  std::optional<RuleInfo> rule_by_id(size_t stage, RuleId id) const;
  // Nothing if there is no such rule. They last until the next commit or maintain.
  std::optional<std::vector<RuleMap*>> rule_maps(size_t stage, std::string_view name);
  // In the order in which the rules win.
  void for_each_rule(size_t stage, const std::function<void(const RuleInfo&)>& visit) const;

  Traffic stage_traffic(size_t stage) const;  // what entered the stage
  PolicyTotals totals() const;

  // For a part. republish makes a new version with the same rules, so that the parts plan again. What a part
  // has
  // taken from the workers' sight may be freed once a grace period that started afterwards has passed.
  unsigned workers() const;
  const OutcomePool& outcomes() const;
  void republish();
  uint64_t start_grace_period() noexcept;
  bool has_passed(uint64_t grace_period) noexcept;

  // From now on `offload`, which may be null, hears of every change and is part of every counter.
  void offload_to(Offload* offload);
  Offload* offload() const;
  const RuleTable& table(size_t stage) const;

 private:
  friend class Worker;
  std::chrono::milliseconds maintain_stages();
  std::unique_ptr<PolicyState> state_;
};

}  // namespace weir
