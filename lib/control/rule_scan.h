#pragma once

#include <string>
#include <vector>

#include "weir/pipeline/policy.h"
#include "weir/telemetry/report.h"

namespace weir::control {

// Finds the busiest rules when asked to, a slice at a time, so that a million of them hold no commit up.
// Server thread only.
class RuleScan {
 public:
  enum class By : uint8_t { Total, Rate };  // the rate is that since the scan before

  RuleScan(const Policy& policy, By by, size_t most) : policy_(policy), by_(by), most_(most) {}

  // Returns the number of a scan that starts no earlier than now.
  uint64_t request() noexcept { return wanted_ = started_ + 1; }
  bool has_finished(uint64_t scan) const noexcept { return finished_ >= scan; }

  // True if it should be called again at once.
  bool work();

  // Adds "rules", with at most `count` from the last scan, and "rules_left_out".
  void add_to(Report& overview, size_t count) const;

 private:
  struct Pick {
    Traffic score;
    uint32_t stage;
    RuleId id;
  };
  struct Memory {
    const RuleTable* table = nullptr;  // only to tell that the stage is another
    std::vector<Traffic> by_id;
  };
  static bool is_busier(const Pick& left, const Pick& right);

  size_t scan_stage(size_t most_ids);
  void offer(const Pick& pick);

  const Policy& policy_;
  const By by_;
  const size_t most_;
  uint64_t wanted_ = 0;
  uint64_t started_ = 0;
  uint64_t finished_ = 0;
  uint32_t stage_ = 0;
  RuleId id_ = 0;
  std::vector<Pick> heap_;  // with the least busy on top
  std::vector<Pick> picks_;
  std::vector<Memory> before_;  // by stage
  Deadline finished_at_;
  double seconds_ = 0;  // between the last two scans; zero if there was no earlier one
};

}  // namespace weir::control
