#pragma once

#include <sys/types.h>

#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>

#include "weir/cls/stage.h"
#include "weir/pipeline/spec.h"

namespace weir::control {

// Who is at the other end of a connection, as the kernel tells it.
struct Peer {
  static Peer of(int socket) noexcept;

  uid_t uid = -1;
  pid_t pid = 0;
};

std::string count_of(size_t count, std::string_view noun);  // "1 rule", "2 rules"
std::string on_one_line(std::string text);

// The daemon's log. Past a rate, lines are summed up once a second. Changes and events have a limit each, so
// that a busy controller cannot hide a reload. Nothing here throws. Server thread only.
class EventLog {
 public:
  using Sink = std::function<void(std::string_view)>;

  // An empty sink stands for stderr.
  explicit EventLog(Sink sink) : sink_(std::move(sink)) {}

  // To whom the lines are put down from now on; nobody for the daemon's own doing.
  void act_for(std::optional<Peer> peer) noexcept { peer_ = peer; }

  void rules_changed(Version version, std::span<const Change> changes) noexcept;
  void changed(Version version, const std::function<std::string()>& describe) noexcept;
  // A reload or a roll-back, made or refused.
  void event(Version version, std::string_view line) noexcept;
  void notice(std::string_view line) noexcept;

  // Writes the sums if they are due, or `now`. Returns when to call it again.
  std::optional<Deadline> sum_up(bool now = false) noexcept;

 private:
  struct Allowance {
    bool take();
    Deadline full_at;
  };
  struct Sum {
    size_t commits = 0;
    size_t added = 0;
    size_t replaced = 0;  // or put
    size_t deleted = 0;
    size_t others = 0;
    Version first = 0;
    Version last = 0;
    pid_t last_pid = 0;
    std::string text() const;
  };

  void record(const Sum& change, const std::function<std::string()>& describe) noexcept;
  void write_event(const std::function<std::string()>& describe) noexcept;
  std::string who() const;
  void write(std::string line) const;

  const Sink sink_;
  std::optional<Peer> peer_;
  Allowance changes_allowed_;
  Allowance events_allowed_;
  std::map<std::optional<uid_t>, Sum> sums_;
  size_t events_left_out_ = 0;
  std::string last_left_out_;
  std::optional<Deadline> sum_up_at_;
};

}  // namespace weir::control
