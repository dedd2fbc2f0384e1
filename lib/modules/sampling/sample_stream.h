// The sample stream: an estimate of all the traffic that the rules judge, in the workers and in XDP, at a
// cost that no flood can raise. It takes no packet out of XDP, and has none of `host`'s.
//
// Each worker, and each queue in XDP, samples three kinds of packets apart: those that are let on, drops of a
// busy rule from a busy source, and rare drops. Of each kind it takes every packet up to 10,000 a second, and
// beyond that 5,000 to 10,000 a second at random; fewer if many queues are busy. So a flood that is dropped
// hides neither other traffic nor other drops. The sum of the weights of any set of samples estimates that
// traffic without bias.
#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "weir/modules/sampling/stream_picker.h"
#include "weir/packet/match.h"
#include "weir/packet/parser.h"
#include "weir/pipeline/burst_hook.h"
#include "weir/pipeline/policy.h"

namespace weir {

// The views last only for the call that it is passed to.
struct StreamSample {
  // The first WEIR_STREAM_BYTES at most: as it arrived if it was let on, and otherwise as it was dropped.
  std::span<const uint8_t> frame;
  uint32_t wire_length = 0;
  uint32_t weight = 1;               // how many packets it stands for
  std::chrono::nanoseconds time{0};  // on the clock of SampleStream::now; samples are not quite in order
  PortIndex in_port = 0;
  PortIndex out_port = 0;  // for Tx and Forward
  Verdict verdict = Verdict::Drop;
  DropCause cause = DropCause::None;
  Malformed malformed = Malformed::No;
  bool in_kernel = false;
  std::string_view stage;  // both are empty if no rule gave the verdict
  std::string_view rule;
  KeyMask key{};         // the frame's flow key, by KeyWord; the words of headers that it lacks are zero
  uint16_t network = 0;  // where its IP header starts

  Traffic traffic() const { return {weight, uint64_t{weight} * wire_length}; }
  bool has(uint32_t tag_bit) const { return (key[kWordTag] & tag_bit) != 0; }
  FieldValue source() const { return address(kWordSrc0); }
  FieldValue destination() const { return address(kWordDst0); }

 private:
  FieldValue address(KeyWord first) const {
    FieldValue value = key[first];
    for (unsigned part = 1; has(tag::kIpv6) && part < 4; ++part) value = value << 32 | key[first + 2 * part];
    return value;
  }
};

class StreamConsumer {
 public:
  virtual ~StreamConsumer() = default;

  // On the writer's thread, at most 25 ms after the packet unless the writer is busy. It may come in the
  // middle of a commit, so it must not call the policy. If it throws, it has only missed that sample.
  virtual void take(const StreamSample& sample) = 0;
};

class StreamHook;

// `policy.part<SampleStream>()`. It costs nothing while it has no consumer. Writer thread only.
class SampleStream final : public PolicyPart {
 public:
  // Its consumer gets samples until it is dropped. It may outlive the stream.
  using Subscription = std::shared_ptr<const void>;

  explicit SampleStream(Policy& policy);
  ~SampleStream() override;

  // Samples come from the next commit, maintain or catch_up on, so a part may subscribe during a commit. With
  // `one_in`, no weight is above that, as long as that takes under 80,000 samples a second of a worker.
  [[nodiscard]] Subscription subscribe(StreamConsumer& consumer, uint32_t one_in = UINT32_MAX);

  // The steady clock; in a replay, the capture's, which starts at zero.
  std::chrono::nanoseconds now() const;

  // Hands over what waits in the workers and in XDP now, ahead of its time. Not during a commit.
  void catch_up();

  // Samples for which a ring had no room, since the start.
  uint64_t lost() const;

  // For XDP: how to pick, and where its samples go. `offer` fills in the key.
  weir_stream_pace pace() const { return pace_.load(std::memory_order_relaxed); }
  void offer(StreamSample& sample) noexcept;
  void lose(uint64_t samples) { lost_elsewhere_ += samples; }

  void plan(std::span<const std::shared_ptr<RuleTable>> tables, Snapshot& next) override;
  void commit() noexcept override;
  void retire(const Snapshot& /*old*/) noexcept override { drain(); }  // samples point into their snapshot
  std::chrono::milliseconds maintain() noexcept override;
  void replay_reached(std::chrono::nanoseconds time) override;
  void add_counters(Report& stats, bool brief) override;

 private:
  struct Subscriber {
    StreamConsumer* consumer;
    uint32_t one_in;
  };
  class Plan;

  void drain() noexcept;
  void set_pace() noexcept;
  void turn();

  Policy& policy_;
  std::vector<std::weak_ptr<const Subscriber>> subscribers_;
  std::vector<std::unique_ptr<StreamHook>> hooks_;  // by worker; made for the first consumer
  std::shared_ptr<HookPlan> plan_;
  std::unique_ptr<Burst> parsed_;
  std::optional<std::chrono::nanoseconds> capture_time_;
  bool seeded_for_replay_ = false;
  bool planned_ = false;   // the commit in hand has the hook
  bool in_force_ = false;  // the workers have it
  uint64_t samples_ = 0;
  uint64_t samples_before_period_ = 0;
  uint64_t samples_at_maintain_ = 0;
  uint64_t lost_elsewhere_ = 0;                     // than in the workers' rings
  alignas(64) std::atomic<weir_stream_pace> pace_;  // workers read it
};

}  // namespace weir
