#include "weir/modules/sampling/sample_stream.h"

#include "weir/base/keyed_hash.h"
#include "weir/modules/sampling/stream_hook.h"
#include "weir/telemetry/report.h"

namespace weir {
namespace {

constexpr std::chrono::milliseconds kStreamPeriod{100};
constexpr uint8_t kUsualQuotaBits = 10;
constexpr uint8_t kFewestQuotaBits = 5;
// From all workers and queues together. Beyond it the quota falls, so the writer's work is bounded too.
constexpr uint64_t kMostSamplesInPeriod = 8192;

}  // namespace

class SampleStream::Plan final : public HookPlan {
 public:
  explicit Plan(SampleStream& stream) : stream_(stream) {}

  BurstHook* begin(const Snapshot& snapshot, Burst& burst, const ActionRun& run) noexcept override {
    const weir_stream_pace pace = stream_.pace();
    if (run.trial || pace.period == 0) return nullptr;
    StreamHook& hook = *stream_.hooks_[run.worker];
    hook.begin(pace, snapshot, burst);
    return &hook;
  }

 private:
  SampleStream& stream_;
};

SampleStream::SampleStream(Policy& policy)
    : policy_(policy), pace_(weir_stream_pace{.quota_bits = kUsualQuotaBits}) {}

SampleStream::~SampleStream() = default;

SampleStream::Subscription SampleStream::subscribe(StreamConsumer& consumer, uint32_t one_in) {
  if (!plan_) {
    parsed_ = std::make_unique<Burst>();
    while (hooks_.size() < policy_.workers())
      hooks_.push_back(std::make_unique<StreamHook>(make_secret<uint64_t>()));
    plan_ = std::make_shared<Plan>(*this);
  }
  auto subscriber = std::make_shared<const Subscriber>(Subscriber{&consumer, std::max(one_in, 1U)});
  subscribers_.push_back(subscriber);
  set_pace();
  return subscriber;
}

std::chrono::nanoseconds SampleStream::now() const {
  return capture_time_ ? *capture_time_ : std::chrono::steady_clock::now().time_since_epoch();
}

void SampleStream::set_pace() noexcept {
  std::erase_if(subscribers_, [](const auto& subscriber) { return subscriber.expired(); });
  const weir_stream_pace before = pace();
  weir_stream_pace next{.quota_bits = before.quota_bits, .top_level = WEIR_TOP_LEVEL};
  if (!subscribers_.empty()) next.period = now() / kStreamPeriod % UINT32_MAX + 1;
  for (const auto& subscriber : subscribers_)
    next.top_level = std::min<int>(next.top_level, std::bit_width(subscriber.lock()->one_in / 2));
  if (next.period != before.period) {
    const uint64_t samples = samples_ - std::exchange(samples_before_period_, samples_);
    if (samples > kMostSamplesInPeriod && next.quota_bits > kFewestQuotaBits) --next.quota_bits;
    if (samples < kMostSamplesInPeriod / 3 && next.quota_bits < kUsualQuotaBits) ++next.quota_bits;
    if (next.period - before.period > kUsualQuotaBits) next.quota_bits = kUsualQuotaBits;
  }
  // Over the budget, no consumer's wish for more samples can be kept.
  next.top_level = std::min<int>(next.top_level + kUsualQuotaBits - next.quota_bits, WEIR_TOP_LEVEL);
  // A store takes the line from the workers' caches.
  if (next.period != before.period || next.top_level != before.top_level)
    pace_.store(next, std::memory_order_relaxed);
}

void SampleStream::plan(std::span<const std::shared_ptr<RuleTable>> /*tables*/, Snapshot& next) {
  planned_ = !subscribers_.empty();
  if (planned_) next.hooks.push_back(plan_);
}

void SampleStream::commit() noexcept { in_force_ = planned_; }

void SampleStream::turn() {
  drain();
  set_pace();
  if (!in_force_ && !subscribers_.empty()) policy_.republish();
}

std::chrono::milliseconds SampleStream::maintain() noexcept {
  using namespace std::chrono_literals;
  try {
    if (in_force_ || subscribers_.empty() || !policy_.congested()) turn();
  } catch (const std::exception&) {
    return 10ms;  // out of memory; the workers get the hook at the next try
  }
  if (subscribers_.empty()) return 1min;
  return std::exchange(samples_at_maintain_, samples_) != samples_ ? 10ms : 25ms;
}

void SampleStream::catch_up() {
  turn();
  if (policy_.offload() != nullptr) policy_.offload()->maintain();
}

void SampleStream::replay_reached(std::chrono::nanoseconds time) {
  capture_time_ = time;
  // So that each replay of a capture gives the same result. Its one worker runs on this thread.
  if (!hooks_.empty() && !std::exchange(seeded_for_replay_, true)) hooks_[0]->reseed(1);
  turn();
}

void SampleStream::drain() noexcept {
  for (const std::unique_ptr<StreamHook>& hook : hooks_) {
    hook->ring.drain([&](const SampleRecord& record, std::span<const uint8_t> frame) {
      StreamSample sample{.frame = frame,
                          .wire_length = record.wire_length,
                          .weight = record.weight,
                          .time = std::chrono::nanoseconds(record.nanoseconds),
                          .in_port = record.in_port,
                          .out_port = record.out_port,
                          .verdict = record.verdict,
                          .cause = record.decider.cause,
                          .malformed = record.malformed};
      if (record.decider.rule != kNoRule) {
        sample.stage = record.snapshot->routing->layout.stages[record.decider.stage].name;
        sample.rule = record.snapshot->steps[record.decider.stage].table->name_of(record.decider.rule);
      }
      offer(sample);
    });
  }
}

void SampleStream::offer(StreamSample& sample) noexcept {
  if (subscribers_.empty()) return;
  ++samples_;
  Burst& burst = *parsed_;
  for (uint32_t* column : burst.key.word) column[0] = 0;
  burst.size = 1;
  burst.in_port = sample.in_port;
  burst.set_frame(0, const_cast<uint8_t*>(sample.frame.data()), sample.frame.size(), sample.wire_length);
  // A frame whose transport header is bad still has addresses, and a flood may consist of such frames.
  Malformed ignored = Malformed::No;
  parse_burst(burst, 1, kAllWords, &ignored);
  for (unsigned word = 0; word < kKeyWords; ++word) sample.key[word] = burst.key.word[word][0];
  sample.network = burst.offsets[0].network;

  for (const std::weak_ptr<const Subscriber>& each : subscribers_) {
    try {
      if (const auto subscriber = each.lock()) subscriber->consumer->take(sample);
    } catch (const std::exception&) {
      ++lost_elsewhere_;
    }
  }
}

uint64_t SampleStream::lost() const {
  uint64_t sum = lost_elsewhere_;
  for (const std::unique_ptr<StreamHook>& hook : hooks_) sum += hook->ring.lost_samples.get();
  return sum;
}

void SampleStream::add_counters(Report& stats, bool /*brief*/) {
  if (!plan_) return;
  Report& out = stats.object("sampling");
  out.add("samples", samples_, Metric::counter("samples_total", "Packets that the sample stream has taken."));
  out.add("lost", lost(), Metric::counter("samples_lost_total", "Samples for which there was no room."));
}

}  // namespace weir
