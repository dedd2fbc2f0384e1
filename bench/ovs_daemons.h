#pragma once

#include <optional>

#include "bench/updates/updates_process.h"

namespace weir::bench {

// Open vSwitch with the user-space bridge `bench`, in the calling thread's network namespace. Its database
// and sockets lie in a directory of their own, apart from any that the host runs.
class OvsDaemons {
 public:
  // `settings` are KEY=VALUE for other_config.
  explicit OvsDaemons(const std::vector<std::string>& settings = {});

  struct Answer {
    double seconds;
    std::string start_of_output;
  };
  // Runs one of its tools.
  Answer run(const std::vector<std::string>& command, std::string_view input = {}) const;

  const Child& daemon() const { return *daemon_; }

 private:
  TemporaryDirectory home_;
  std::vector<std::string> environment_;
  std::optional<Child> database_;
  std::optional<Child> daemon_;
};

}  // namespace weir::bench
