#include "weir/pipeline/module.h"

#include <fmt/core.h>

#include "weir/config/file_section.h"
#include "weir/control/daemon_part.h"
#include "weir/modules/detect/baseline_keeper.h"
#include "weir/modules/detect/notifier.h"

namespace weir {
namespace {

constexpr FileSection kDetectSection{
    .key = "detect",
    .read =
        [](const Node& value, const FileReading& file) {
          file.config.layout.settings.edit<detect::Settings>() = detect::parse_settings(value);
        },
    .print =
        [](const Config& config) {
          return detect::print_settings(config.layout.settings.get<detect::Settings>());
        },
    .differs =
        [](const Layout& now, const Layout& next) {
          return now.settings.get<detect::Settings>() != next.settings.get<detect::Settings>();
        },
    .check = detect::check_settings};

class DetectDaemon final : public control::DaemonPart {
 public:
  explicit DetectDaemon(control::DaemonContext& daemon)
      : detection_(daemon.policy.part<detect::Detection>()),
        notifier_([&daemon](std::string_view line) { daemon.log.notice(line); }),
        keeper_(detection_, [&daemon](std::string_view line) { daemon.log.notice(line); }) {
    detection_.on_event = [this, &daemon](const detect::AttackEvent& event,
                                          std::span<const std::string> notify) {
      daemon.log.notice(event_line(event));
      if (notify.empty()) return;
      notifier_.add({event.attack.id,
                     {notify.begin(), notify.end()},
                     event_json(event, detection_.clock_zero()),
                     event.type == detect::AttackEvent::Type::Change});
    };
    detection_.on_failure = [&daemon](std::string_view cause) {
      daemon.log.notice(fmt::format("detect: cannot change its rules: {}", cause));
    };
  }

  // A program may have acted on the start of an attack, and the next daemon will not know of it.
  ~DetectDaemon() override {
    try {
      detection_.announce_ends();
      notifier_.finish(std::chrono::seconds(5));
    } catch (const std::exception&) {  // weir is stopping, and has nobody left to tell
    }
    detection_.on_event = nullptr;
    detection_.on_failure = nullptr;
  }

  std::vector<control::CommandSpec> commands() override {
    return {{.name = "attacks", .arguments = {"format", "active"}, .run = [this](const control::Call& call) {
               show_attacks(call);
             }}};
  }

  std::optional<Deadline> keep_house(Deadline now) override {
    const std::optional<detect::Time> pause = detection_.advance();
    keeper_.save_when_due(now);
    if (notifier_.work()) return now + std::chrono::milliseconds(10);
    return pause ? std::optional(now + *pause) : std::nullopt;
  }

  void add_overview(Report& overview, control::OverviewUse /*use*/) override {
    if (!detection_.is_in_use()) return;
    overview.add(
        "notify_failures", notifier_.failures(),
        Metric::counter("notify_failures_total", "Times that a notify program failed, hung or was not run."));
  }

  std::vector<std::string> alarms() override {
    constexpr size_t kMostShown = 3;
    const std::vector<detect::AttackRecord> attacks = detection_.attacks(true);
    std::vector<std::string> lines;
    for (const detect::AttackRecord& attack : std::span(attacks).first(std::min(attacks.size(), kMostShown)))
      lines.push_back(alarm_line(attack));
    if (attacks.size() > kMostShown)
      lines.push_back(fmt::format("ATTACKS: {} more; see `weirctl attacks`", attacks.size() - kMostShown));
    return lines;
  }

  std::string status_text() override {
    const size_t count = detection_.attacks(true).size();
    return count == 0
               ? ""
               : fmt::format("ATTACKED:    {}; see `weirctl attacks`\n", control::count_of(count, "target"));
  }

 private:
  void show_attacks(const control::Call& call) const {
    if (!detection_.is_in_use())
      call.reply.note("the rule file has no `detect`, so weir does not look for attacks");
    if (!call.command.wants_json()) return call.reply.output(detection_.text(SIZE_MAX));
    Report report;
    detection_.add_report(report, call.command.flag("active"));
    call.reply.output(report.json());
  }

  detect::Detection& detection_;
  detect::Notifier notifier_;
  detect::BaselineKeeper keeper_;
};

}  // namespace

Module detect_module() {
  return {.name = "detect",
          .sections = {&kDetectSection},
          .make_policy_part = make_part<detect::Detection>,
          .make_daemon_part = make_part<DetectDaemon>};
}

}  // namespace weir
