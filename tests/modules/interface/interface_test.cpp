// A small module of its own, in a program that has no other.
#include <fmt/core.h>
#include "tests/control/daemon.h"
#include "tests/support/scrape.h"
#include "weir/base/text.h"
#include "weir/config/file_section.h"
#include "weir/control/restorer.h"
#include "weir/pipeline/module.h"
#include "weir/pipeline/snapshot.h"

namespace weir::test {
namespace {

struct GateSettings {
  std::string label;

  bool operator==(const GateSettings&) const = default;
};

// While it is shut, its hook drops every packet.
class Gate final : public PolicyPart {
 public:
  explicit Gate(Policy& policy) : policy_(policy) {}

  bool is_shut() const { return shut_; }
  void set_shut(bool shut) {
    shut_ = shut;
    policy_.republish();
  }

  void plan(std::span<const std::shared_ptr<RuleTable>> /*tables*/, Snapshot& next) override {
    if (shut_) next.hooks.push_back(hook_);
  }

  void add_counters(Report& stats, bool /*brief*/) override {
    stats.add("gate_bursts", hook_->bursts.load(),
              Metric::counter("gate_bursts_total", "Bursts that met a shut gate."));
  }

 private:
  // The test has one worker, and bursts of one packet.
  struct Hook final : HookPlan, BurstHook {
    BurstHook* begin(const Snapshot& /*snapshot*/, Burst& /*burst*/,
                     const ActionRun& /*run*/) noexcept override {
      ++bursts;
      return this;
    }
    void before_leaving(Drops& drops) noexcept override { drops.add(0, DropCause::Policed); }

    std::atomic<uint64_t> bursts = 0;
  };

  Policy& policy_;
  const std::shared_ptr<Hook> hook_ = std::make_shared<Hook>();
  bool shut_ = false;
};

constexpr uint8_t kGateTag = 240;

struct SavedGate final : state::SavedPart {
  bool read(uint8_t tag, ByteView body, state::EntryAge /*age*/) override {
    if (tag == kGateTag) shut = body == "shut";
    return tag == kGateTag;
  }

  bool shut = false;
};

class GateDaemon final : public control::DaemonPart {
 public:
  explicit GateDaemon(control::DaemonContext& daemon) : daemon_(daemon), gate_(daemon.policy.part<Gate>()) {}

  std::vector<control::CommandSpec> commands() override {
    const auto shut = [this](const control::Call& /*call*/) {
      gate_.set_shut(true);
      daemon_.save([this](control::StateSink& sink) { save_all(sink); });
    };
    const auto show = [this](const control::Call& call) {
      call.reply.output(daemon_.policy.layout().settings.get<GateSettings>().label);
    };
    const auto describe = [](const control::Command& command) { return describe_command(command, {"why"}); };
    return {{.name = "gate",
             .op = "shut",
             .arguments = {"why"},
             .run = shut,
             .commits = true,
             .saved = true,
             .log = describe},
            {.name = "gate", .op = "show", .run = show}};
  }

  control::ImageWalk save_all(control::StateSink& sink) override {
    state::EntryWriter entry;
    entry.record(kGateTag, {gate_.is_shut() ? "shut" : "open"});
    sink.add(entry.take());
    return {};
  }

  void restore(const state::SavedChanges& in_force, const state::SavedChanges& /*aside*/,
               control::Restorer& /*restorer*/) override {
    if (in_force.part<SavedGate>().shut) gate_.set_shut(true);
  }

 private:
  control::DaemonContext& daemon_;
  Gate& gate_;
};

constexpr FileSection kGateSection{
    .key = "gate",
    .read =
        [](const Node& value, const FileReading& file) {
          file.config.layout.settings.edit<GateSettings>().label = value.text();
        },
    .print =
        [](const Config& config) {
          return "gate: " + yaml_scalar(config.layout.settings.get<GateSettings>().label) + "\n";
        },
    .differs = [](const Layout& now, const Layout& next) { return now.settings != next.settings; }};

[[maybe_unused]] const bool kGateIsRegistered = [] {
  register_module({.name = "gate",
                   .sections = {&kGateSection},
                   .make_policy_part = make_part<Gate>,
                   .make_daemon_part = make_part<GateDaemon>,
                   .make_saved_part = make_part<SavedGate>});
  return true;
}();

TEST(ModuleInterface, TheCoreRunsWithoutTheBuiltInModules) {
  Daemon daemon;
  EXPECT_EQ(modules().size(), 1U);
  EXPECT_EQ(daemon.send_udp(53), Verdict::Drop);
  EXPECT_EQ(daemon.send_udp(80), Verdict::Forward);
  EXPECT_THAT(failure_of<InputError>([&] { daemon.ask("sets"); }), HasSubstr("no command 'sets'"));
}

TEST(ModuleInterface, ASectionIsReadListedReloadedAndRolledBack) {
  const Daemon daemon(usual_rules() + "gate: north");
  EXPECT_THAT(daemon.ask("rules"), HasSubstr("\ngate: north\n"));
  EXPECT_THAT(daemon.apply(usual_rules() + "gate: south", {{"confirm_within_ms", "60000"}}),
              HasSubstr("settings changed: gate\n"));
  EXPECT_EQ(daemon.ask("gate", {{"op", "show"}}), "south");
  daemon.ask("rollback");
  EXPECT_EQ(daemon.ask("gate", {{"op", "show"}}), "north");
}

TEST(ModuleInterface, ACommandIsCheckedLoggedCountedAndSaved) {
  const ScratchDirectory files;
  std::optional<Daemon> daemon(std::in_place, usual_rules(), DaemonOptions{.state = files.path("")});
  EXPECT_THAT(failure_of<InputError>([&] {
                daemon->ask("gate", {{"op", "shot"}});
              }),
              HasSubstr("did you mean 'shut'?"));
  EXPECT_THAT(failure_of<InputError>([&] {
                daemon->ask("gate", {{"op", "shut"}, {"dry_run", "1"}});
              }),
              HasSubstr("takes no argument 'dry_run'"));
  EXPECT_EQ(daemon->send_udp(80), Verdict::Forward);

  daemon->ask("gate", {{"op", "show"}});
  daemon->ask("gate", {{"op", "shut"}, {"why", "flood"}});
  EXPECT_THAT(daemon->changes(), ElementsAre(HasSubstr("change: gate shut flood (version")));
  EXPECT_EQ(daemon->send_udp(80), Verdict::Drop);
  EXPECT_THAT(daemon->ask("stats", {{"format", "json"}}), HasSubstr(R"("gate_bursts":1,)"));
  EXPECT_EQ(series_value(daemon->ask("metrics"), "weir_gate_bursts_total"), 1);

  daemon.reset();
  daemon.emplace(usual_rules(), DaemonOptions{.state = files.path("")});
  EXPECT_EQ(daemon->send_udp(80), Verdict::Drop);
}

}  // namespace

}  // namespace weir::test
