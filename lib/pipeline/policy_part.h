#pragma once

#include <chrono>
#include <memory>
#include <span>
#include <string>
#include <vector>
#include "weir/base/error.h"

namespace weir {

class Report;
class RuleTable;
struct Layout;
struct Snapshot;

// A module's state in one policy. Each function may be left as it is. Writer thread only.
class PolicyPart {
 public:
  virtual ~PolicyPart() = default;

  // A commit calls prepare if it brings a new layout, then plan, then commit; and at its end, however far it
  // got, clean_up. The first two may throw, and must change nothing that workers see.
  virtual void prepare(const Layout& /*next*/) {}

  // `tables` has the rules of each stage of `next`. It may add one HookPlan to next.hooks.
  virtual void plan(std::span<const std::shared_ptr<RuleTable>> /*tables*/, Snapshot& /*next*/) {}

  virtual void commit() noexcept {}
  virtual void clean_up() noexcept {}

  // Every worker has left this version, which has hooks and is about to be freed.
  virtual void retire(const Snapshot& /*old*/) noexcept {}

  // Does a short slice of background work. Returns how soon to call it again.
  virtual std::chrono::milliseconds maintain() noexcept { return std::chrono::minutes(1); }

  // For `stats` and `replay`. A brief report leaves out what takes long to gather.
  virtual void add_counters(Report& /*stats*/, bool /*brief*/) {}
  virtual std::string counters_text(size_t /*most_rows*/) { return {}; }

  // For `explain`: what it made of the packet in the last trial. The texts are whole lines.
  struct Notes {
    std::string& before_stages;
    std::string& after_stages;
    Report& json;
  };
  virtual void explain(const Notes& /*notes*/) {}

  // For `replay`: the date of its first packet, at which its clock starts.
  virtual void replay_starts(std::chrono::sys_time<std::chrono::milliseconds> /*date*/) {}

  // For `replay`: how long a packet may affect later ones, and forgetting what has timed out.
  virtual std::chrono::seconds longest_memory() const { return {}; }
  virtual void expire() {}
  // Before its first packet: takes fixed keys for secret ones, so that two replays agree.
  virtual void make_repeatable() {}

  // For `replay`, in place of maintain: before each burst and after the last, with the capture's clock. It
  // may commit. While any part has a longest_memory, each burst is one packet.
  virtual void replay_reached(std::chrono::nanoseconds /*time*/) {}
};

using PolicyParts = std::span<const std::unique_ptr<PolicyPart>>;

// Throws Error if the program was linked without that module.
template <class Part>
Part& find_part(PolicyParts parts) {
  for (const std::unique_ptr<PolicyPart>& part : parts) {
    if (auto* const found = dynamic_cast<Part*>(part.get())) return *found;
  }
  throw Error("this program lacks a module that it uses");
}

}  // namespace weir
