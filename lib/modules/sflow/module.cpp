#include "weir/pipeline/module.h"

#include <fmt/core.h>

#include <system_error>

#include "weir/control/daemon_part.h"
#include "weir/modules/sflow/agent.h"

namespace weir {
namespace {

// Only the daemon exports, so a replay sends nothing.
class SflowDaemon final : public control::DaemonPart {
 public:
  explicit SflowDaemon(control::DaemonContext& daemon) : daemon_(daemon) {}

  std::optional<Deadline> keep_house(Deadline now) override {
    follow_settings();
    if (!agent_) return std::nullopt;
    if (now >= next_poll_) {
      next_poll_ = now + settings_.interval;
      agent_->poll(daemon_.read_ports());
    }
    if (now >= next_flush_) {
      next_flush_ = now + std::chrono::milliseconds(200);
      agent_->sender().flush();
      log_fault();
    }
    return std::min(next_poll_, next_flush_);
  }

  void add_status(Report& status) override {
    if (!agent_) return;
    const sflow::Sender& sender = agent_->sender();
    Report& out = status.object("sflow");
    out.add("collector", collector_);
    out.add("one_in", settings_.one_in);
    out.add("flow_samples", agent_->flow_samples(),
            Metric::counter("sflow_flow_samples_total", "Packets exported as sFlow."));
    out.add("datagrams", sender.sent(),
            Metric::counter("sflow_datagrams_total", "sFlow datagrams that the kernel took."));
    out.add("failed_datagrams", sender.failed(),
            Metric::counter("sflow_failed_datagrams_total", "sFlow datagrams that could not be sent."));
    out.add("fault", null_if_empty(fault()));
  }

  std::string status_text() override {
    if (!agent_) return "";
    const std::string found = fault();
    return fmt::format("sFlow:       one in {} to {}, {} sent{}\n", settings_.one_in, collector_,
                       control::count_of(agent_->sender().sent(), "datagram"),
                       found.empty() ? "" : "; FAILING: " + found);
  }

 private:
  void follow_settings() {
    const sflow::Settings& wanted = daemon_.policy.layout().settings.get<sflow::Settings>();
    if (wanted == settings_) return;
    agent_.reset();
    if (wanted.collector) {
      collector_ = wanted.collector->text();
      agent_ = std::make_unique<sflow::Agent>(daemon_.policy.part<SampleStream>(), *wanted.collector, wanted,
                                              daemon_.policy.ports().size());
    }
    settings_ = wanted;
    next_poll_ = {};
    logged_error_ = 0;
  }

  std::string fault() const {
    const int error = agent_->sender().error();
    return error != 0 ? std::system_category().message(error) : "";
  }

  void log_fault() {
    const int error = agent_->sender().error();
    if (error != 0 && error != logged_error_)
      daemon_.log.notice(fmt::format("sFlow does not reach {}: {}", collector_, fault()));
    logged_error_ = error;
  }

  control::DaemonContext& daemon_;
  sflow::Settings settings_;
  std::string collector_;
  std::unique_ptr<sflow::Agent> agent_;
  Deadline next_poll_;
  Deadline next_flush_;
  int logged_error_ = 0;
};

}  // namespace

Module sflow_module() {
  return {.name = "sflow", .sections = {&sflow::kExportSection}, .make_daemon_part = make_part<SflowDaemon>};
}

}  // namespace weir
