#pragma once

#include <memory>

#include "weir/packet/packet_io.h"
#include "weir/pipeline/policy.h"

namespace weir {

// Hears of each step that a burst takes, for traces and explanations.
class Observer {
 public:
  virtual ~Observer() = default;
  virtual void malformed(unsigned packet, Malformed cause) noexcept = 0;
  // A stage, by its place in the layout, looked at the packet and matched `rule` or kNoRule. The packet's
  // verdict came from its last step, unless that matched nothing, or went on and fell off the last stage.
  virtual void looked(unsigned packet, size_t stage, RuleId rule) noexcept = 0;
  // That stage chose a verdict itself, in place of the rule's. If it only monitors, the packet goes on.
  virtual void decided(unsigned /*packet*/, size_t /*stage*/, Verdict /*verdict*/) noexcept {}
  // An action of the rule that last matched dropped the packet, or would have if the stage did not monitor.
  // With the stage behind the last, it had its verdict, and a hook dropped it.
  virtual void refused(unsigned /*packet*/, size_t /*stage*/, DropCause /*cause*/) noexcept {}
  // The packet took the default verdict.
  virtual void unmatched(unsigned packet) noexcept = 0;
  // `size` is the MTU of TooBig and Fragmented, and the segment size of Clamped.
  virtual void hopped(unsigned /*packet*/, HopEvent /*event*/, uint32_t /*size*/) noexcept {}
  // The packet has left the burst unjudged, and will come again between CopySink's before_held and send_held.
  virtual void held(unsigned /*packet*/) noexcept {}
};

// Runs bursts through the policy. Each belongs to one thread, and never locks, allocates, throws or logs.
class Worker {
 public:
  // `index` is below PolicyOptions::workers, and names the counters that this worker owns.
  Worker(Policy& policy, unsigned index, Observer* observer = nullptr);

  // A worker whose packets no counter, policer or tap sees. Only the writer's thread may run it.
  static Worker uncounted(Policy& policy, Observer& observer);

  Worker(Worker&&) noexcept;
  ~Worker();

  // Receives, processes and dispatches until the ports say stop.
  void run(PacketIo auto&& ports, Burst& burst) noexcept {
    while (ports.receive(burst)) {
      release_held(burst);
      if (burst.size == 0) continue;
      process(burst);
      ports.dispatch(burst);
      release_held(burst);
    }
    release_held(burst, true);
  }

  // Parses the burst, runs one version of the stages over it, counts it, and sets its verdicts.
  void process(Burst& burst) noexcept;

  // Processes and sends the held packets that are due by the clock of `beside`, or all of them.
  void release_held(const Burst& beside, bool all = false) noexcept;

 private:
  class Run;
  explicit Worker(std::unique_ptr<Run> run);

  std::unique_ptr<Run> run_;
};

}  // namespace weir
