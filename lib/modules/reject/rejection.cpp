#include "weir/modules/reject/rejection.h"

#include <fmt/core.h>

#include "weir/pipeline/policy.h"
#include "weir/pipeline/snapshot.h"
#include "weir/telemetry/report.h"

namespace weir::reject {
namespace {

class Reject final : public Action {
 public:
  explicit Reject(std::shared_ptr<const void> in_use) : in_use_(std::move(in_use)) {}

  void apply(Burst& burst, PacketMask packets, ActionRun& run) const noexcept override {
    hook_of<Rejecter>(run).reject(burst, packets, run);
  }

 private:
  std::shared_ptr<const void> in_use_;
};

class RejectType final : public ActionType {
 public:
  std::string_view name() const override { return "reject"; }
  Effect effect() const override { return Effect::Rejects; }
  Bytes parse(const Node& /*argument*/) const override { return {}; }
  std::string print(ByteView /*argument*/) const override { return {}; }
  std::unique_ptr<Action> create(ByteView /*argument*/, const ActionContext& context) const override {
    return find_part<Rejection>(context.parts).make_action();
  }
};

class RejectPlan final : public HookPlan {
 public:
  RejectPlan(std::shared_ptr<std::vector<Rejecter>> rejecters, Settings settings)
      : rejecters_(std::move(rejecters)), settings_(settings) {}

  BurstHook* begin(const Snapshot& /*snapshot*/, Burst& /*burst*/, const ActionRun& run) noexcept override {
    Rejecter& rejecter = run.trial ? rejecters_->back() : (*rejecters_)[run.worker];
    rejecter.begin(settings_);
    return &rejecter;
  }

 private:
  const std::shared_ptr<std::vector<Rejecter>> rejecters_;
  const Settings settings_;
};

// In the order of Answer.
constexpr std::string_view kAnswerTexts[kAnswers] = {
    "a TCP reset", "ICMP port unreachable", "ICMP administratively prohibited",
    "none, as the packet may not be answered", "none, over the rate"};

}  // namespace

const ActionType& reject_type() {
  static const RejectType type;
  return type;
}

std::unique_ptr<Action> Rejection::make_action() {
  std::shared_ptr<const void> in_use = in_use_.lock();
  if (!in_use) in_use_ = in_use = std::make_shared<bool>();
  return std::make_unique<Reject>(std::move(in_use));
}

void Rejection::plan(std::span<const std::shared_ptr<RuleTable>> /*tables*/, Snapshot& next) {
  if (in_use_.expired()) return;
  if (!rejecters_) rejecters_ = std::make_shared<std::vector<Rejecter>>(policy_.workers() + 1);
  next.answers_any = true;
  next.hooks.push_back(
      std::make_shared<RejectPlan>(rejecters_, next.routing->layout.settings.get<Settings>()));
}

uint64_t Rejection::count(Answer answer) const {
  uint64_t sum = 0;
  for (const Rejecter& rejecter : *rejecters_) sum += rejecter.count(answer);
  return sum;
}

void Rejection::add_counters(Report& stats, bool /*brief*/) {
  if (!rejecters_) return;
  Report& out = stats.object("reject");
  for (size_t answer = 0; answer < kAnswers; ++answer) {
    out.add(kAnswerNames[answer], count(static_cast<Answer>(answer)),
            Metric::counter("rejected_packets_total", "Packets that were rejected, by their answer."))
        .label("answer", kAnswerNames[answer]);
  }
}

std::string Rejection::counters_text(size_t /*most_rows*/) {
  std::string out;
  for (size_t answer = 0; rejecters_ && answer < kAnswers; ++answer) {
    if (const uint64_t packets = count(static_cast<Answer>(answer)); packets != 0)
      out += fmt::format("{:>14} {:>17}  rejected, answer: {}\n", packets, "", kAnswerNames[answer]);
  }
  return out;
}

void Rejection::explain(const Notes& notes) {
  const std::optional<Answer> answer = rejecters_ ? rejecters_->back().take_trial() : std::nullopt;
  if (!answer) return;
  notes.after_stages += fmt::format("answer: {}\n", kAnswerTexts[static_cast<size_t>(*answer)]);
  notes.json.add("answer", kAnswerNames[static_cast<size_t>(*answer)]);
}

}  // namespace weir::reject
