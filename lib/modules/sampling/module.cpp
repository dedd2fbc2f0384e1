#include "weir/pipeline/module.h"
#include "weir/control/daemon_part.h"
#include "weir/modules/sampling/sample.h"
#include "weir/modules/sampling/sample_stream.h"
#include "weir/modules/sampling/sampler.h"
#include "weir/modules/sampling/tap_commands.h"

namespace weir {
namespace {

class SamplingDaemon final : public control::DaemonPart {
 public:
  explicit SamplingDaemon(control::DaemonContext& daemon) : policy_(daemon.policy) {}

  std::vector<control::CommandSpec> commands() override { return control::tap_commands(policy_); }

 private:
  Policy& policy_;
};

}  // namespace

Module sampling_module() {
  return {.name = "sampling",
          .actions = {&sample_type()},
          .make_policy_part = make_part<Sampler>,
          .make_daemon_part = make_part<SamplingDaemon>};
}

// Apart from the taps, since a module has one hook.
Module sample_stream_module() {
  return {.name = "sample_stream", .make_policy_part = make_part<SampleStream>};
}

}  // namespace weir
