// The daemon's control server in this process, with a worker but no ports.
#pragma once

#include <thread>

#include "tests/live/rig/network.h"
#include "tests/modules/rig/rig.h"
#include "weir/client/client.h"
#include "weir/control/server.h"
#include "weir/control/state/directory.h"
#include "weir/telemetry/report.h"

namespace weir::test {

// The stage `fs` is for the routes. What gets past it is passed, and what is sent to `scrub` goes back out.
// The model judges each packet alone, as the RFC does.
inline const std::string kFlowspecStages = R"(fragments: {follow: false}
stages:
  - {name: first, rules: [{name: marks, actions: [{mark: 77}], verdict: next}]}
  - {name: fs}
  - {name: rest, rules: [{name: marked, match: {mark: 77}, verdict: pass}]}
  - {name: scrub, rules: [{name: back, match: {mark: 77}, verdict: tx}]}
default: drop
)";

class Served {
 public:
  explicit Served(const std::string& socket, const std::string& state = {},
                  const std::string& stages = kFlowspecStages);
  ~Served();

  std::string ask(std::string_view command, const client::Client::Arguments& arguments = {}) const;
  void commit(const client::Batch& batch) const;
  Report routes() const;  // the first of `stages` in `weirctl flowspec --json`
  Feeder& feeder() { return feeder_; }

 private:
  const std::string socket_;
  std::optional<state::Directory> state_;
  Policy policy_{{.ports = {"wan", "lan"}}};
  Feeder feeder_{policy_};
  std::unique_ptr<Server> server_;
  std::thread thread_;
};

}  // namespace weir::test
