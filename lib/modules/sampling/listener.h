#pragma once

#include <memory>

#include "weir/control/command.h"
#include "weir/control/reply.h"
#include "weir/pipeline/policy.h"

namespace weir::control {

// One client's capture or top talkers, which end with its connection. The client fetches what has gathered,
// so the daemon never waits for a reader or a disk. Server thread only.
class Listener {
 public:
  Listener() noexcept;
  Listener(Listener&&) noexcept;
  Listener& operator=(Listener&&) noexcept;
  ~Listener();

  // False if the command is none of those for captures and talkers. Throws as Policy::open_tap does.
  bool answer(const Command& command, Policy& policy, Reply& reply);

 private:
  struct Capture;
  struct Survey;

  void start_capture(const Command& command, Policy& policy, Reply& reply);
  void read_capture(const Command& command, Policy& policy, Reply& reply);
  void stop_capture(const Command& command, Policy& policy, Reply& reply);
  void start_talkers(const Command& command, Policy& policy);
  void read_talkers(const Command& command, Policy& policy, Reply& reply);

  std::unique_ptr<Capture> capture_;
  std::unique_ptr<Survey> survey_;
};

}  // namespace weir::control
