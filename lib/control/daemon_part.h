#pragma once

#include "weir/config/config.h"
#include "weir/control/command_table.h"
#include "weir/control/live_entry.h"
#include "weir/packet/port_report.h"
#include "weir/pipeline/policy.h"
#include "weir/telemetry/report.h"

namespace weir::control {

class Restorer;

// Takes entries for the journal.
class StateSink {
 public:
  virtual ~StateSink() = default;
  virtual void add(Bytes entry) = 0;

  // For an entry that takes long to make. It is made on the journal's thread, so `make` must own all it
  // reads.
  virtual void add_later(std::function<Bytes()> make) = 0;
};

// Adds a slice of a module's state to an entry, and returns whether more is left. Changes come between the
// calls, but no reload does.
using ImageWalk = std::function<bool(LiveEntry&)>;

// Records in a slice: a few hundred microseconds of work, and several times what a usual batch adds
// meanwhile.
inline constexpr size_t kImageSlice = 4096;

// What the daemon lends to its parts. It outlasts them. The functions may be called once all parts are made.
class DaemonContext {
 public:
  using Write = std::function<void(StateSink&)>;

  Policy& policy;
  EventLog& log;
  std::function<const Config&()> settings;  // the rule file in force, without its rules, sets and extras
  std::function<PortsReport()> read_ports;
  std::function<void(const Write&)> saver;  // empty if nothing is saved

  // Call it once a change is in force. If `write(StateSink&)` throws, all the state is saved afresh.
  template <class Function>
  void save(const Function& write) const noexcept {
    if (saver) saver(std::cref(write));
  }
};

// Among the extras of a rule file that was in force before the start, and so has passed every guard against
// mistakes.
struct WasInForce {
  bool holds = false;
};

// A module's share in one reload or roll-back. It lives until that has been committed or given up.
class ReloadStep {
 public:
  virtual ~ReloadStep() = default;
  virtual const sets::Catalog* sets() const { return nullptr; }  // to commit with the rules
  virtual std::string_view changed_section() const { return {}; }
  virtual void committed() noexcept {}
};

// The run-time changes that an unconfirmed apply has taken away.
class ReloadUndo {
 public:
  virtual ~ReloadUndo() = default;
  virtual std::unique_ptr<ReloadStep> plan_roll_back() const = 0;

  // As entries that are kept aside, so that they outlast a crash as they would a roll-back.
  virtual void save(StateSink& sink) const = 0;
};

// What an overview is made for. A part may leave out what that does not show.
enum class OverviewUse : uint8_t { Json, Metrics, Top };

// A module's share in the daemon. Each function may be left as it is. Server thread only.
class DaemonPart {
 public:
  virtual ~DaemonPart() = default;

  virtual std::vector<CommandSpec> commands() { return {}; }

  // Does a short slice of what is due. Returns when more is. It may throw, and is then called again soon.
  virtual std::optional<Deadline> keep_house(Deadline /*now*/) { return std::nullopt; }

  // For `status`: members of its JSON, and whole lines of its text.
  virtual void add_status(Report& /*status*/) {}
  virtual std::string status_text() { return {}; }

  // For monitors: what its PolicyPart's brief counters lack, and lines that `top` shows as alarms.
  virtual void add_overview(Report& /*overview*/, OverviewUse /*use*/) {}
  virtual std::vector<std::string> alarms() { return {}; }

  // For `rules`: its sections as they are in force, if run-time changes make them differ from the file's.
  virtual std::optional<std::string> print_in_force() { return std::nullopt; }

  // Both come before a reload is committed, and may return null. The first throws InputError to refuse it.
  virtual std::unique_ptr<ReloadStep> plan_reload(const Config& /*next*/, bool /*drop_orphans*/) {
    return nullptr;
  }
  virtual std::unique_ptr<ReloadUndo> remember(const Config& /*next*/) { return nullptr; }

  // After a roll-back has failed: puts in `earlier` those settings of `now` that may have been the cause, so
  // that the rules can go back without them.
  virtual void keep_settings(const Layout& /*now*/, Layout& /*earlier*/) {}

  // Saves all its run-time changes afresh: at once, or by the walk that it returns.
  virtual ImageWalk save_all(StateSink& /*sink*/) { return {}; }

  // Puts back what the module's SavedPart has read. It comes before the rules are restored.
  virtual void restore(const state::SavedChanges& /*in_force*/, const state::SavedChanges& /*aside*/,
                       Restorer& /*restorer*/) {}
};

using DaemonParts = std::vector<std::unique_ptr<DaemonPart>>;

// One for each of modules(), in that order.
DaemonParts make_daemon_parts(DaemonContext& context);

}  // namespace weir::control
