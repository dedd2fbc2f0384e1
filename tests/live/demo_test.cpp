#include <csignal>
#include <fstream>

#include "tests/live/rig/lab.h"
#include "tests/support/paths.h"

namespace weir::test {
namespace {

class Demo : public testing::Test {
 protected:
  void SetUp() override {
    if (!Namespace::can_be_made()) GTEST_SKIP() << "live tests need root, to make network namespaces";
    outside.emplace();
    std::filesystem::create_directory(files.path("tmp"));
  }

  Process& start(std::vector<std::string> command = {},
                 const std::string& script = source_path("scripts/demo.sh"),
                 const std::string& programs = build_path("bin")) {
    command.insert(command.end(),
                   {"env", "WEIR_BIN=" + programs, "TMPDIR=" + files.path("tmp"), "bash", script});
    return demo.emplace(*outside, command);
  }

  std::vector<std::filesystem::path> namespaces() const {
    std::vector<std::filesystem::path> found;
    std::error_code none;
    for (const auto& entry : std::filesystem::directory_iterator("/run/netns", none)) {
      if (entry.path().filename().string().starts_with("weir-demo-" + std::to_string(demo->pid()) + "-"))
        found.push_back(entry);
    }
    return found;
  }

  // The daemon's command line names the demo's scratch folder.
  bool daemon_is_running() const {
    for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
      std::string line;
      std::getline(std::ifstream(entry.path() / "cmdline"), line);
      if (line.find(files.path("tmp") + "/") != std::string::npos &&
          line.find("--config") != std::string::npos)
        return true;
    }
    return false;
  }

  void expect_nothing_left() const {
    EXPECT_THAT(namespaces(), testing::IsEmpty());
    EXPECT_FALSE(daemon_is_running());
    EXPECT_TRUE(std::filesystem::is_empty(files.path("tmp")));
  }

  ScratchDirectory files;
  std::optional<Namespace> outside;
  std::optional<Process> demo;
};

TEST_F(Demo, ShowsCountersAndCleansUp) {
  start();
  std::ignore = eventually([&] { return !demo->running(); });  // it needs half a wait even on an idle machine
  const Outcome outcome = demo->wait();
  EXPECT_EQ(outcome.status, 0) << outcome.out << outcome.err;
  EXPECT_THAT(outcome.out,
              AllOf(testing::ContainsRegex(" 200 +102000 +ntp-reflection"), HasSubstr(", 0 in flight")));
  EXPECT_THAT(outcome.out, testing::ContainsRegex(" [1-9][0-9]* +[0-9]+ +server-192.0.2.2-"));
  expect_nothing_left();
}

TEST_F(Demo, CleansUpWhenInterrupted) {
  const std::function<bool()> moments[] = {[&] { return !namespaces().empty(); },
                                           [&] { return daemon_is_running(); },
                                           [&] { return demo->out().find("ping") != std::string::npos; }};
  const int signals[] = {SIGINT, SIGTERM, SIGINT};
  for (size_t i = 0; i < std::size(moments); ++i) {
    start();
    ASSERT_TRUE(eventually(moments[i])) << demo->err();
    demo->signal(signals[i]);
    EXPECT_EQ(demo->wait().status, 128 + signals[i]);
    expect_nothing_left();
  }
}

TEST_F(Demo, ReplaysACaptureWithoutRoot) {
  // Another user may not be able to read the checkout, so it gets a copy.
  namespace fs = std::filesystem;
  for (const char* folder : {"scripts", "config"}) fs::copy(source_path(folder), files.path(folder));
  fs::copy(build_path("bin/weir"), files.path("weir"));
  ASSERT_EQ(run({"chmod", "-R", "a+rwX", files.path("")}).status, 0);
  const Outcome outcome = start({"setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"},
                                files.path("scripts/demo.sh"), files.path(""))
                              .wait();
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.out,
              AllOf(HasSubstr("replay"), testing::ContainsRegex(" 200 +102000 +ntp-reflection")));
  EXPECT_THAT(outcome.out, testing::ContainsRegex(" [1-9][0-9]* +[0-9]+ +server-192.0.2.2-"));
  expect_nothing_left();
}

}  // namespace
}  // namespace weir::test
