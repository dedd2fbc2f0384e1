#include "weir/modules/challenge/challenges.h"

#include <fmt/core.h>

#include "weir/pipeline/argument.h"
#include "weir/pipeline/policy.h"
#include "weir/pipeline/snapshot.h"
#include "weir/telemetry/report.h"

namespace weir::challenge {
namespace {

class ChallengeSyn final : public Action {
 public:
  ChallengeSyn(uint64_t above, std::shared_ptr<const void> in_use)
      : in_use_(std::move(in_use)), threshold_(above) {}

  void apply(Burst& /*burst*/, PacketMask packets, ActionRun& run) const noexcept override {
    hook_of<Challenger>(run).screen(packets, threshold_, run);
  }

 private:
  std::shared_ptr<const void> in_use_;
  alignas(64) mutable Threshold threshold_;
};

class ChallengeSynType final : public ActionType {
 public:
  std::string_view name() const override { return "challenge_syn"; }
  Effect effect() const override { return Effect::Meters; }
  std::string_view assumption() const override {
    return "its source is taken to be proven; in a flood, a SYN from any other is dropped and challenged";
  }

  Bytes parse(const Node& argument) const override {
    constexpr uint64_t kHighestRate = 500'000'000;
    const bool is_map = argument.kind() == Node::Kind::Map;
    if (is_map) require_action_keys(argument, name(), {"above"});
    const Node* const above = is_map ? argument.find("above") : nullptr;
    if (above == nullptr)
      argument.fail(
          "challenge_syn needs a rate of SYNs; write {challenge_syn: {above: 10k}}, or 0 for always");
    return encode_argument(parse_action_amount(*above, "above", 0, kHighestRate));
  }
  std::string print(ByteView argument) const override {
    return fmt::format("{{above: {}}}", decode_argument<uint64_t>(argument));
  }
  std::unique_ptr<Action> create(ByteView argument, const ActionContext& context) const override {
    return find_part<Challenges>(context.parts).make_action(decode_argument<uint64_t>(argument));
  }
};

class ChallengePlan final : public HookPlan {
 public:
  ChallengePlan(std::shared_ptr<std::deque<Challenger>> challengers, std::shared_ptr<Shared> shared,
                const Settings& settings)
      : challengers_(std::move(challengers)), shared_(std::move(shared)), settings_(settings) {}

  // A trial runs no meters.
  BurstHook* begin(const Snapshot& /*snapshot*/, Burst& burst, const ActionRun& run) noexcept override {
    if (run.trial) return nullptr;
    Challenger& challenger = (*challengers_)[run.worker];
    challenger.begin(burst, settings_, *shared_);
    return &challenger;
  }

 private:
  const std::shared_ptr<std::deque<Challenger>> challengers_;
  const std::shared_ptr<Shared> shared_;
  const Settings settings_;
};

KeyedHash fixed_hash() {
  KeyedHash::Secret secret;
  uint64_t word = 0;
  for (uint64_t& each : secret) each = word += 0x9e3779b97f4a7c15;
  return KeyedHash(secret);
}

// In the order of Event.
constexpr std::string_view kEventTexts[kEvents] = {"challenges sent",
                                                   "SYNs not challenged, over the rate",
                                                   "SYNs that may not be answered",
                                                   "challenges answered",
                                                   "SYNs let on from proven sources",
                                                   "SYNs let on from sources that repeated one"};

}  // namespace

const ActionType& challenge_syn_type() {
  static const ChallengeSynType type;
  return type;
}

std::unique_ptr<Action> Challenges::make_action(uint64_t above) {
  std::shared_ptr<const void> in_use = in_use_.lock();
  if (!in_use) in_use_ = in_use = std::make_shared<bool>();
  return std::make_unique<ChallengeSyn>(above, std::move(in_use));
}

void Challenges::plan(std::span<const std::shared_ptr<RuleTable>> /*tables*/, Snapshot& next) {
  if (in_use_.expired()) return;
  if (!challengers_) {
    const Cookies::Key key = repeatable_ ? Cookies::Key() : make_secret<Cookies::Key>();
    const auto start = std::chrono::steady_clock::now();
    auto made = std::make_shared<std::deque<Challenger>>();
    while (made->size() < policy_.workers()) made->emplace_back(key, start);
    challengers_ = std::move(made);
  }
  const Settings& settings = next.routing->layout.settings.get<Settings>();
  next_ = shared_ && shared_->sources == settings.sources
              ? shared_
              : std::make_shared<Shared>(settings.sources, repeatable_ ? fixed_hash() : KeyedHash());
  next.hooks.push_back(std::make_shared<ChallengePlan>(challengers_, next_, settings));
  next.words_read |= 1U << kWordTransport;
  next.reads_resets = true;
}

void Challenges::commit() noexcept {
  hooked_ = next_ != nullptr;
  if (hooked_) shared_ = next_;
}

// The last action goes only some time after its rule, and no commit may follow to give the resets back to
// XDP.
std::chrono::milliseconds Challenges::maintain() noexcept {
  try {
    if (hooked_ && in_use_.expired()) policy_.republish();
  } catch (const std::exception&) {
    return std::chrono::seconds(1);
  }
  return PolicyPart::maintain();
}

std::chrono::seconds Challenges::longest_memory() const {
  return hooked_ ? policy_.layout().settings.get<Settings>().remember : std::chrono::seconds();
}

void Challenges::make_repeatable() {
  repeatable_ = true;
  challengers_.reset();
  shared_.reset();
  if (hooked_) policy_.republish();
}

uint64_t Challenges::count(Event event) const {
  uint64_t sum = 0;
  for (const Challenger& challenger : *challengers_) sum += challenger.count(event);
  return sum;
}

void Challenges::add_counters(Report& stats, bool /*brief*/) {
  if (!challengers_) return;
  Report& out = stats.object("challenge");
  for (size_t event = 0; event < kEvents; ++event) {
    out.add(kEventNames[event], count(static_cast<Event>(event)),
            Metric::counter("challenge_packets_total", "What challenge_syn did with SYNs, and its answers."))
        .label("event", kEventNames[event]);
  }
}

std::string Challenges::counters_text(size_t /*most_rows*/) {
  std::string out;
  for (size_t event = 0; challengers_ && event < kEvents; ++event) {
    if (const uint64_t packets = count(static_cast<Event>(event)); packets != 0)
      out += fmt::format("{:>14} {:>17}  {}\n", packets, "", kEventTexts[event]);
  }
  return out;
}

}  // namespace weir::challenge
