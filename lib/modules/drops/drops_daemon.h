#pragma once

#include "weir/control/daemon_part.h"
#include "weir/modules/drops/history.h"

namespace weir::drops {

// The commands of the history, and its faults. A search runs on the history's thread, and the client asks
// until its result is there, so the daemon never waits for the disk.
class DropsDaemon final : public control::DaemonPart {
 public:
  explicit DropsDaemon(control::DaemonContext& daemon)
      : log_(daemon.log), history_(daemon.policy.part<History>()) {}

  std::vector<control::CommandSpec> commands() override;
  std::optional<Deadline> keep_house(Deadline now) override;
  void add_status(Report& status) override;
  std::string status_text() override;
  std::vector<std::string> alarms() override;

 private:
  void start_search(const control::Call& call);
  void read_search(const control::Call& call) const;
  std::string fault() const { return history_.is_on() ? history_.archiver()->status().fault : ""; }

  control::EventLog& log_;
  History& history_;
  std::string logged_fault_;
  Deadline next_look_;
};

}  // namespace weir::drops
