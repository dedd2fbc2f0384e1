#include "weir/modules/fragments/following.h"

#include <fmt/core.h>

#include "weir/cls/flower/flower.h"
#include "weir/modules/fragments/settings.h"
#include "weir/pipeline/snapshot.h"
#include "weir/telemetry/report.h"

namespace weir::fragments {

// For a trial, which has no earlier packets to follow, and for rules that read nothing that a later fragment
// lacks. It still lets go what its worker held under other rules.
class Following::Bystander final : public FragmentHook {
 public:
  Bystander(const KeyedHash& hash, Follower* follower) : hash_(hash), follower_(follower) {}

  void begin(Burst& burst, bool tries) noexcept {
    burst_ = &burst;
    tries_ = tries;
    bad_ = 0;
  }
  PacketMask admit(PacketMask /*packets*/, PacketMask fragments, bool /*unwrapped*/) noexcept override {
    for (const unsigned i : Bits(tries_ ? fragments : 0)) {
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
  bool tries_ = false;
  bool saw_later_ = false;
  PacketMask bad_ = 0;
};

class Following::Plan final : public FragmentPlan {
 public:
  Plan(Following& part, std::chrono::nanoseconds hold, bool is_needed)
      : part_(part), hold_(hold), need_(is_needed ? Need::Yes : Need::Unknown) {}

  FragmentHook& begin(const Snapshot& snapshot, Burst& burst, const ActionRun& run) noexcept override {
    const bool needed = is_needed(snapshot);
    if (needed && !run.trial) {
      part_.followers_[run.worker].begin(snapshot, burst, hold_);
      return part_.followers_[run.worker];
    }
    Bystander& bystander = run.trial ? part_.bystanders_.back() : part_.bystanders_[run.worker];
    bystander.begin(burst, needed);
    return bystander;
  }

 private:
  enum class Need : uint8_t { Unknown, No, Yes };

  // The classifiers are made after the plan, so the first worker that meets a fragment asks them.
  bool is_needed(const Snapshot& snapshot) noexcept {
    if (const Need need = need_.load(std::memory_order_relaxed); need != Need::Unknown)
      return need == Need::Yes;
    const bool needed = std::ranges::any_of(snapshot.steps, [](const Snapshot::Step& step) {
      const std::optional<KeyUse> use = step.classifier->key_use();
      return !step.monitor && use && (use->bits[kWordTag] & (tag::kPorts | tag::kTcp | tag::kIcmp)) != 0;
    });
    need_.store(needed ? Need::Yes : Need::No, std::memory_order_relaxed);
    return needed;
  }

  Following& part_;
  const std::chrono::nanoseconds hold_;
  std::atomic<Need> need_;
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
  next.fragments = std::make_shared<Plan>(*this, settings.hold, is_needed);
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
