#include "weir/pipeline/module.h"
#include "weir/config/file_section.h"
#include "weir/control/daemon_part.h"
#include "weir/modules/conntrack/conntrack_command.h"
#include "weir/modules/conntrack/conntrack_text.h"
#include "weir/modules/conntrack/nat.h"

namespace weir {
namespace {

using conntrack::Settings;

constexpr FileSection kConntrackSection{
    .key = "conntrack",
    .read =
        [](const Node& value, const FileReading& file) {
          file.config.layout.settings.edit<Settings>() = parse_conntrack(value);
        },
    .print =
        [](const Config& config) { return print_conntrack_section(config.layout.settings.get<Settings>()); },
    .differs =
        [](const Layout& now, const Layout& next) {
          return now.settings.get<Settings>() != next.settings.get<Settings>();
        }};

class ConntrackDaemon final : public control::DaemonPart {
 public:
  explicit ConntrackDaemon(control::DaemonContext& daemon)
      : tracking_(daemon.policy.part<conntrack::Tracking>()) {}

  std::vector<control::CommandSpec> commands() override { return control::conntrack_commands(tracking_); }

  // The earlier table may have become too small.
  void keep_settings(const Layout& now, Layout& earlier) override {
    earlier.settings.edit<Settings>() = now.settings.get<Settings>();
  }

 private:
  conntrack::Tracking& tracking_;
};

}  // namespace

Module conntrack_module() {
  return {.name = "conntrack",
          .actions = {&ct_commit_type(), &snat_type(), &dnat_type()},
          .sections = {&kConntrackSection},
          .make_policy_part = make_part<conntrack::Tracking>,
          .make_daemon_part = make_part<ConntrackDaemon>};
}

}  // namespace weir
