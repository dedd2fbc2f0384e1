// Taps: how captures and top talkers get packets from the pipeline. Sampler::open_tap makes one.
#pragma once

#include <chrono>
#include <memory>
#include <mutex>
#include <optional>

#include "weir/cls/bpf/classic_runner.h"
#include "weir/modules/sampling/sample_ring.h"
#include "weir/packet/parser.h"
#include "weir/pipeline/action.h"
#include "weir/pipeline/spec.h"

namespace weir {

inline constexpr size_t kMaxTaps = 8;
inline constexpr uint32_t kMaxSnapLength = 65535;

// A packet must meet all of it.
struct TapSpec {
  std::string stage;           // if set, a rule of this stage matched it
  std::string rule;            // if set, a rule of this name did
  uint32_t verdicts = ~0U;     // bit v stands for Verdict v
  bpf::ClassicProgram filter;  // unless it is empty; see tap_filter.h
  bool sampled = false;        // a `sample` action picked it; this takes the place of one_in
  uint32_t one_in = 1;         // at random
  uint32_t budget = 0;         // if set, one_in rises and falls to give about this many samples a second
  uint32_t snap_length = kMaxSnapLength;

  bool names_rules() const { return !stage.empty() || !rule.empty(); }
  bool takes(Verdict verdict) const { return (verdicts >> static_cast<unsigned>(verdict) & 1) != 0; }
};

// The views last only for the call that it is passed to.
struct Sample {
  struct Rule {
    std::string_view stage;  // both are empty if there is no such rule
    std::string_view name;
  };

  std::span<const uint8_t> frame;  // as the actions left it, and cut to the snap length
  uint32_t wire_length = 0;
  uint32_t received_length = 0;
  uint64_t unix_nanoseconds = 0;
  uint32_t weight = 1;  // how many packets it stands for
  PortIndex in_port = 0;
  PortIndex out_port = 0;  // for Tx and Forward
  Verdict verdict = Verdict::Drop;
  DropCause cause = DropCause::None;
  Malformed malformed = Malformed::No;
  bool in_kernel = false;
  Rule decider;
  Rule via;                // an earlier rule: the one asked for, or one that only monitors
  std::string_view would;  // the verdict that `via` would have given, if it only monitors
  DropCause would_cause = DropCause::None;
};

// Its tap calls it from one thread at a time, and never from a worker.
class SampleSink {
 public:
  virtual ~SampleSink() = default;
  virtual bool has_room() const { return true; }
  virtual void take(const Sample& sample) = 0;
};

// A reading of what a tap had no room for.
struct TapLosses {
  uint64_t samples = 0;
  uint64_t packets = 0;  // that they stood for
};

// Workers read `spec` and `filter`, and write to their own ring. All else needs the mutex.
struct Tap {
  Tap(TapSpec wanted, unsigned workers, std::shared_ptr<SampleSink> into);

  bool passes_filter(const uint8_t* frame, uint32_t length, uint32_t wire_length) const noexcept {
    return !filter || filter->run(frame, length, wire_length) == bpf::ClassicRunner::Result::Match;
  }

  const TapSpec spec;
  std::optional<bpf::ClassicRunner> filter;
  std::vector<SampleRing> rings;  // by worker

  std::mutex mutex;
  const std::shared_ptr<SampleSink> sink;
  uint32_t one_in;
  uint64_t taken = 0;
  TapLosses lost;  // outside the rings
  bool closed = false;
  // When one_in was last reconsidered, and the samples that had come by then.
  std::chrono::steady_clock::time_point paced_at = std::chrono::steady_clock::now();
  uint64_t paced_samples = 0;

  TapLosses all_losses() const;
};

// Keeps a tap open. Any thread may own it, and it may outlive the policy.
class TapHandle {
 public:
  explicit TapHandle(std::shared_ptr<Tap> tap) : tap_(std::move(tap)) {}
  TapHandle(const TapHandle&) = delete;
  TapHandle& operator=(const TapHandle&) = delete;
  ~TapHandle() {
    const std::lock_guard lock(tap_->mutex);
    tap_->closed = true;
  }

  // Calls `read(TapLosses)` while nothing else uses the sink.
  template <class Read>
  auto with_sink(Read read) const {
    const std::lock_guard lock(tap_->mutex);
    return read(tap_->all_losses());
  }

 private:
  std::shared_ptr<Tap> tap_;
};

}  // namespace weir
