#pragma once

#include <functional>
#include <optional>

#include "weir/control/daemon_part.h"
#include "weir/control/expiry.h"
#include "weir/control/reload_plan.h"
#include "weir/control/server.h"

namespace weir::control {

// A rule file's name for people. A text from stdin comes as DIRECTORY/<stdin>, so that it can name files.
std::string shown_name(const std::filesystem::path& file);

struct ApplyOptions {
  bool dry_run = false;
  bool drop_orphans = false;
  std::chrono::milliseconds confirm_within{0};  // zero if no confirmation is needed
};

// Keeps the policy, the modules, `host` and the socket's group in line with a rule file. Whatever throws has
// changed nothing. Server thread only.
class Reloader {
 public:
  // Shown the plan just before it is carried out, so that nothing is left to fail afterwards.
  using Preview =
      std::function<void(const ReloadPlan&, const Config& next, std::span<const std::string_view> settings)>;

  enum class Event : uint8_t { Applied, Confirmed, RolledBack };

  // Takes the settings out of `config`, and leaves its rules.
  Reloader(Policy& policy, Config& config, const ControlSocket& socket, const ServerHooks& hooks,
           Expiry& expiry, const DaemonParts& parts);

  // `load` reads the file, so that its failure is logged like any other.
  void apply(const std::filesystem::path& file, const std::function<Config()>& load,
             const ApplyOptions& options, const Preview& preview = {});

  // Applies the file that the daemon was started with. A failure is only logged.
  void reload() noexcept;

  // Both throw Error if no change is waiting to be confirmed.
  void confirm();
  void roll_back(std::string_view reason);

  // When the change that is waiting to be confirmed should be rolled back.
  std::optional<Deadline> roll_back_at() const;
  // Rolls back because nobody will confirm it. After a failure it sets a new time.
  void roll_back_unconfirmed(std::string_view reason) noexcept;

  const std::filesystem::path& start_file() const { return start_file_; }
  // The file in force, without its rules and sets.
  const Config& settings() const { return settings_; }
  // The log's last line on a reload or a roll-back; empty if there has been none.
  const std::string& last_event() const { return last_event_; }

  // While a change waits to be confirmed, what a roll-back would bring back; otherwise null and empty.
  const Config* config_before() const { return unconfirmed_ ? &unconfirmed_->before : nullptr; }
  std::span<const std::unique_ptr<ReloadUndo>> undos() const {
    if (!unconfirmed_) return {};
    return unconfirmed_->undos;
  }

  // Hears of each once it is in force, and must not throw. With Applied, the Config has the file's rules.
  std::function<void(Event, const Config&)> on_event;

 private:
  using Steps = std::vector<std::unique_ptr<ReloadStep>>;

  struct Unconfirmed {
    Config before;
    std::vector<std::unique_ptr<ReloadUndo>> undos;
    Deadline roll_back_at;
    bool failure_logged = false;
  };

  void try_apply(Config next, const ApplyOptions& options, const Preview& preview);
  Steps plan_modules(const Config& next, bool drop_orphans) const;
  Steps plan_roll_back() const;
  void require_unconfirmed() const;
  void roll_back_rules_alone() noexcept;
  void commit_rules(const ReloadPlan& plan, const Steps& steps, const Config& next, bool dry_run);
  void commit_everything(const ReloadPlan& plan, const Steps& steps, const Config& next);
  void set_control(const ControlSpec& from, const ControlSpec& to);
  void adopt_settings(Config& next) noexcept;
  void log(std::string line) noexcept;
  void log_failure(std::string_view doing, const std::filesystem::path& file,
                   const std::exception& error) noexcept;

  Policy& policy_;
  const ControlSocket& socket_;
  const ServerHooks& hooks_;
  Expiry& expiry_;
  const DaemonParts& parts_;
  std::filesystem::path start_file_;
  Config settings_;
  std::optional<Unconfirmed> unconfirmed_;
  std::string last_event_;
};

}  // namespace weir::control
