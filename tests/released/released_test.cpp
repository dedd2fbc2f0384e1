// What users have from release 0.1.0. That release made the files in its folder, so never make them again.
#include <fmt/core.h>
#include <regex>
#include <set>
#include <sstream>
#include "tests/control/daemon.h"
#include "tests/support/compilers.h"
#include "tests/support/paths.h"
#include "weir/config/config_printer.h"
#include "weir/config/install.h"
#include "weir/control/flow_stats.h"
#include "weir/control/state/saved.h"
#include "weir/telemetry/prometheus.h"

namespace weir::test {
namespace {

std::string released(const std::string& name) {
  return read_file(source_path("tests/released/0.1.0/" + name));
}

// As if it had been written an hour ago, whatever today's date.
Bytes redated(ByteView journal) {
  Bytes out(journal.substr(0, state::file_header().size()));
  while (out.size() < journal.size()) {
    auto header = load_unaligned<state::EntryHeader>(&journal[out.size()]);
    Bytes entry(journal.substr(out.size(), sizeof header + header.size));
    header.time_ms = (state::wall_time() - 1h).count();
    std::memcpy(entry.data(), &header, sizeof header);
    state::seal(entry);
    out += entry;
  }
  return out;
}

// The journal's eBPF rule names its object by the current directory.
class Released : public testing::Test {
 protected:
  Released() {
    compile_bpf(files_, "quota.o", released("quota.c"));
    files_.write("journal", redated(released("journal")));
    std::filesystem::current_path(files_.path(""));
    start();
  }
  ~Released() override { std::filesystem::current_path(directory_before_); }

  void start() {
    const auto port = [](const char* name) {
      return PortReport{.name = name, .device = "net_null", .queues = {{}}};
    };
    daemon_.reset();
    daemon_.emplace(released("rules.yaml"),
                    DaemonOptions{.ports = {.ports = {port("wan"), port("lan")}}, .state = files_.path("")});
  }

  // With those of the flow table in XDP, which this daemon lacks.
  std::string metrics() const {
    return daemon_->ask("metrics", {{"rules", "100"}}) +
           telemetry::prometheus_text(control::flow_stats_report({}));
  }

  const std::filesystem::path directory_before_ = std::filesystem::current_path();
  ScratchDirectory files_;
  std::optional<Daemon> daemon_;
};

TEST_F(Released, TheJournalOpensWholeAndSoDoesItsRewrite) {
  ASSERT_EQ(state::read_state(released("journal"), 0ms).flaw, state::SavedState::Flaw::None);
  EXPECT_THAT(daemon_->log(), ElementsAre(HasSubstr("1 change expired meanwhile")));
  for (int round = 0; round < 2; ++round, start()) {
    EXPECT_EQ(std::regex_replace(daemon_->ask("rules"), std::regex(", until: [^}]*| in [0-9]+d[0-9hm]*"), ""),
              released("restored.yaml"));
    EXPECT_THAT(
        daemon_->ask("sets", {{"name", "bad"}}),
        testing::AllOf(
            HasSubstr("203.0.113.7 removed at run time, for another "),
            testing::EndsWith("\n203.0.113.0-203.0.113.6\n203.0.113.8-203.0.113.255\n2001:db8:bad::/48\n")));
    EXPECT_EQ(daemon_->ask("sets", {{"name", "feed"}}), "198.51.100.64\n198.51.100.128/25\n2001:db8:f::1\n");
    EXPECT_EQ(
        daemon_->ask(
            "map",
            {{"op", "get"}, {"stage", "sig"}, {"rule", "quota"}, {"map", "allowance"}, {"key", "192.0.2.1"}}),
        "1500\n");
    EXPECT_THAT(daemon_->ask("state"), testing::Not(HasSubstr("ASIDE")));
    daemon_->connect().wait_until_saved();
  }
}

TEST_F(Released, EveryMetricKeepsItsNameAndType) {
  const std::string page = metrics();
  std::istringstream lines(released("metrics.txt"));
  size_t count = 0;
  for (std::string line; std::getline(lines, line); ++count)
    EXPECT_NE(page.find("# TYPE " + line + "\n"), std::string::npos) << line;
  EXPECT_EQ(count, 85U);
}

TEST_F(Released, TheDashboardNamesOnlyMetricsThatExist) {
  const std::string page = metrics();
  const std::string dashboard = read_file(source_path("config/grafana-dashboard.json"));
  EXPECT_GE(Report::from_json(dashboard).items("panels").size(), 10U);
  const std::regex metric("weir_[a-z_]+");
  for (std::sregex_iterator name(dashboard.begin(), dashboard.end(), metric); name != std::sregex_iterator();
       ++name)
    EXPECT_NE(page.find("# TYPE " + name->str() + " "), std::string::npos) << name->str();
}

void gather_key_paths(const Report& node, const std::string& path, std::set<std::string>& paths) {
  paths.insert(path);
  for (const Report& child : node.children()) gather_key_paths(child, path + "/" + child.key(), paths);
}

TEST_F(Released, EveryJsonKeyStays) {
  const auto key_paths = [](const std::string& json) {
    std::set<std::string> paths;
    gather_key_paths(Report::from_json(json), "", paths);
    return paths;
  };
  for (const std::string command : {"stats", "status", "service"}) {
    const auto now =
        key_paths(daemon_->ask(command, {{"format", "json"}, {"op", command == "service" ? "list" : ""}}));
    for (const std::string& path : key_paths(released(command + ".json")))
      EXPECT_TRUE(now.contains(path)) << command << path;
  }
}

TEST(ReleasedExamples, LoadAndReadBackTheSame) {
  size_t count = 0;
  for (const auto& file : std::filesystem::directory_iterator(source_path("tests/released/0.1.0/config"))) {
    SCOPED_TRACE(file.path());
    const Config config = load_config(file.path());
    Policy policy({.ports = config.port_names()});
    install(policy, config);
    EXPECT_EQ(parse_config(print_config(config), file.path()).layout, config.layout);
    ++count;
  }
  EXPECT_EQ(count, 8U);
}

}  // namespace

}  // namespace weir::test
