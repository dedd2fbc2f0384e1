#pragma once

#include "weir/config/install.h"
#include "weir/import/tc/import_tc.h"
#include "weir/pipeline/worker.h"

namespace weir::test {

// A rule file in force, which can be asked about frames.
class LoadedPolicy {
 public:
  explicit LoadedPolicy(const std::string& yaml)
      : config_(parse_config(yaml, "rules.yaml")), policy_({.ports = config_.port_names()}) {
    install(policy_, config_);
    worker_ = std::make_unique<Worker>(policy_, 0);
  }

  static LoadedPolicy from_tc(std::string_view script) {
    return LoadedPolicy(import_tc_text(script, "script").yaml);
  }

  // The verdict's name, or the port to which the frame is forwarded.
  std::string fate(Bytes frame, PortIndex in_port = 0) { return fate_in_place(frame, in_port); }

  // The same for actions that change the frame, but not its length.
  std::string fate_in_place(Bytes& frame, PortIndex in_port = 0) {
    const auto burst = std::make_unique<Burst>();
    burst->size = 1;
    burst->in_port = in_port;
    burst->set_frame(0, reinterpret_cast<uint8_t*>(frame.data()), frame.size(), frame.size());
    worker_->process(*burst);
    if (burst->verdict[0] == Verdict::Forward) return policy_.ports()[burst->out_port[0]];
    return std::string(kVerdictNames[static_cast<unsigned>(burst->verdict[0])]);
  }

 private:
  Config config_;
  Policy policy_;
  std::unique_ptr<Worker> worker_;  // making one for each frame is slow in a guest
};

}  // namespace weir::test
