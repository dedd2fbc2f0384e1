#include "weir/modules/fragments/following.h"

#include <fmt/core.h>

#include "weir/cls/flower/flower.h"
#include "weir/modules/fragments/settings.h"
#include "weir/modules/fragments/tunnelled.h"
#include "weir/pipeline/snapshot.h"
#include "weir/telemetry/report.h"

namespace weir::fragments {

// For a trial, which has no earlier packets to follow, and for rules that read nothing that a later fragment
// lacks. It still lets go what its worker held under other rules.
class Following::Bystander final : public FragmentHook {
 public:
  Bystander(const KeyedHash& hash, Follower* follower) : hash_(hash), follower_(follower) {}

  void begin(Burst& burst, Scope tried) noexcept {
    burst_ = &burst;
    tried_ = tried;
    bad_ = 0;
  }
  PacketMask admit(PacketMask fragments, Layer /*layer*/) noexcept override {
    for (const unsigned i : Bits(in_scope(*burst_, fragments, tried_))) {
      bad_ |= PacketMask{read_fragment(*burst_, i, hash_).is_impossible} << i;
      saw_later_ = bad_ == 0 && is_later_fragment(burst_->key.word[kWordTag][i]);
    }
    return 0;
  }
  void before_stages(PacketMask /*packets*/, Drops& drops) noexcept override { before_leaving(drops); }
  void before_leaving(Drops& drops) noexcept override {
    for (const unsigned i : Bits(std::exchange(bad_, 0))) drops.add(i, DropCause::BadFragment);
  }
  void amend(size_t /*stage*/, PacketMask /*followers*/, Matches& /*found*/) noexcept override {}
  Burst* release(const Burst& beside, bool all) noexcept override { return follower_->release(beside, all); }

  bool take_saw_later() noexcept { return std::exchange(saw_later_, false); }

 private:
  const KeyedHash& hash_;
  Follower* const follower_;
  Burst* burst_ = nullptr;
  Scope tried_ = Scope::None;
  bool saw_later_ = false;
  PacketMask bad_ = 0;
};

class Following::Plan final : public FragmentPlan {
 public:
  // With `follows_all`, no classifier need be asked. Unwrapped packets may meet the stage `first_inner` and
  // those behind it.
  Plan(Following& part, std::chrono::nanoseconds hold, bool follows_all, size_t first_inner)
      : part_(part), hold_(hold), first_inner_(first_inner), needs_({.is_known = follows_all}) {}

  FragmentHook& begin(const Snapshot& snapshot, Burst& burst, const ActionRun& run) noexcept override {
    const Scope scope = needs_of(snapshot).scope;
    if (scope != Scope::None && !run.trial) {
      part_.followers_[run.worker].begin(snapshot, burst, hold_, scope);
      return part_.followers_[run.worker];
    }
    Bystander& bystander = run.trial ? part_.bystanders_.back() : part_.bystanders_[run.worker];
    bystander.begin(burst, scope);
    return bystander;
  }

  PacketMask find_carried(const Snapshot& snapshot, Burst& burst, PacketMask packets) noexcept override {
    return needs_of(snapshot).in_tunnels ? carrying_fragments(burst, packets) : 0;
  }

 private:
  struct alignas(4) Needs {
    bool is_known = false;
    Scope scope = Scope::All;
    bool in_tunnels = true;
  };

  static Scope scope_for(std::span<const Snapshot::Step> steps) noexcept {
    uint32_t read = 0;
    for (const Snapshot::Step& step : steps) {
      if (const std::optional<KeyUse> use = step.classifier->key_use(); use && !step.monitor)
        read |= use->bits[kWordTag];
    }
    if ((read & (tag::kPorts | tag::kTcp | tag::kIcmp)) != 0) return Scope::All;
    return (read & tag::kProtocol) != 0 ? Scope::HiddenProtocols : Scope::None;
  }

  // The classifiers are made after the plan, so the first worker that needs to know asks them.
  Needs needs_of(const Snapshot& snapshot) noexcept {
    Needs needs = needs_.load(std::memory_order_relaxed);
    if (needs.is_known) return needs;
    const std::span steps(snapshot.steps);
    needs = {true, scope_for(steps), scope_for(steps.subspan(first_inner_)) != Scope::None};
    needs_.store(needs, std::memory_order_relaxed);
    return needs;
  }

  Following& part_;
  const std::chrono::nanoseconds hold_;
  const size_t first_inner_;
  std::atomic<Needs> needs_;
};

Following::Following(Policy& policy) : exchange_(policy.workers()) {
  for (unsigned worker = 0; worker < policy.workers(); ++worker)
    bystanders_.emplace_back(hash_, &followers_.emplace_back(worker, hash_, exchange_));
  bystanders_.emplace_back(hash_, nullptr);
}

Following::~Following() = default;

// It is registered behind the modules that read ports: those that translate, and those that say so in
// words_read.
void Following::plan(std::span<const std::shared_ptr<RuleTable>> tables, Snapshot& next) {
  const Layout& layout = next.routing->layout;
  const Settings& settings = layout.settings.get<Settings>();
  if (!settings.follow) return;
  bool is_needed = next.hooks_rewrite || (next.words_read & 1U << kWordPorts) != 0;
  for (size_t stage = 0; stage < tables.size(); ++stage) {
    const StageSpec& spec = layout.stages[stage];
    const bool reads_bytes = spec.type != &flower_type() && tables[stage]->size() != 0;
    is_needed = is_needed || (reads_bytes && !spec.monitor);
  }
  size_t unwrapping = 0;
  while (unwrapping < tables.size() && (layout.stages[unwrapping].monitor || !tables[unwrapping]->unwraps()))
    ++unwrapping;
  next.looks_into_tunnels = unwrapping < tables.size();
  const bool may_go_back = std::ranges::any_of(tables.subspan(unwrapping), &RuleTable::jumps);
  const size_t first_inner = may_go_back ? 0 : std::min(unwrapping + 1, tables.size());
  next.fragments = std::make_shared<Plan>(*this, settings.hold, is_needed, first_inner);
}

uint64_t Following::count(Fate fate) const {
  uint64_t sum = 0;
  for (const Follower& follower : followers_) sum += follower.count(fate);
  return sum;
}

void Following::add_counters(Report& stats, bool /*brief*/) {
  Report& out = stats.object("fragments");
  for (size_t fate = 0; fate < kFates; ++fate) {
    out.add(kFateNames[fate], count(static_cast<Fate>(fate)),
            Metric::counter("fragments_total",
                            "Fragments, by what was done to bring them behind their first."))
        .label("event", kFateNames[fate]);
  }
}

std::string Following::counters_text(size_t /*most_rows*/) {
  std::string out;
  for (size_t fate = 0; fate < kFates; ++fate) {
    if (const uint64_t packets = count(static_cast<Fate>(fate)); packets != 0)
      out += fmt::format("{:>14} {:>17}  fragments: {}\n", packets, "", kFateNames[fate]);
  }
  return out;
}

void Following::explain(const Notes& notes) {
  if (!bystanders_.back().take_saw_later()) return;
  notes.before_stages += "a later fragment follows its first; this is its way if that does not come\n";
  notes.json.add("lone_fragment", true);
}

void Following::make_repeatable() {
  KeyedHash::Secret secret{};
  for (size_t word = 0; word < secret.size(); ++word) secret[word] = (word + 1) * 0x9e3779b97f4a7c15;
  hash_ = KeyedHash(secret);
}

}  // namespace weir::fragments
