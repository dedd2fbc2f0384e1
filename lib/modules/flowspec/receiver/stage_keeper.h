#pragma once

#include "weir/client/client.h"
#include "weir/modules/flowspec/receiver/route_table.h"

namespace weir::flowspec {

// Keeps a stage of the daemon equal to a RouteTable, through whatever happens to either side. Every rule has
// a time to live, which this renews, so none outlasts this process for long. Belongs to one thread.
class StageKeeper {
 public:
  struct Settings {
    std::filesystem::path socket = kDefaultControlSocket;
    std::string stage;
    std::chrono::milliseconds keep = std::chrono::minutes(5);
  };

  // For `weirctl flowspec`.
  struct Status {
    std::string peer;
    uint64_t damaged_updates = 0;
    std::string announced;  // lines
    bool operator==(const Status&) const = default;
  };

  StageKeeper(Settings settings, RouteTable& table, Log log)
      : settings_(std::move(settings)), table_(table), log_(std::move(log)) {}

  // Sends the table's changes as one transaction, and does what else is due. Returns when to call it again.
  // Throws InputError if the first daemon that it reaches has no place for the routes.
  Time keep(const Status& status);

  // The output of a command, or nothing if the daemon cannot be asked.
  std::optional<std::string> ask(std::string_view command, const client::Client::Arguments& arguments);

 private:
  void attach();
  void commit_changes(const Status& status);
  void add_rules(client::Batch& batch, const RouteTable::Entry& entry, Time now) const;
  size_t report(const Status& status, ByteView routes, bool afresh);
  void lose_daemon(const std::string& reason);

  const Settings settings_;
  RouteTable& table_;
  const Log log_;
  std::optional<client::Client> client_;
  bool has_attached_ = false;
  bool in_step_ = false;
  bool afresh_ = false;  // the daemon's list of routes is to be replaced
  std::string trouble_;
  Status reported_;
  Time attach_at_;
  Time report_at_;
  Time renew_at_;
};

}  // namespace weir::flowspec
