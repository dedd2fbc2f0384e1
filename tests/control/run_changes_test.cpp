// Run-time changes without --state. A kill is a copy of the journal, taken as soon as a change is
// acknowledged.
#include "weir/control/state/run_changes.h"

#include <fmt/core.h>
#include <sys/resource.h>

#include "tests/control/daemon.h"

namespace weir::test {
namespace {

using Names = std::vector<std::string>;

const std::string kKeptRules = usual_rules() + "on_exit: keep\nsets: {bad: {}}\n";

class RunDirectory : public testing::Test {
 protected:
  std::filesystem::path prefix() const { return run_.path("changes-1-"); }
  std::filesystem::path journal() const { return changes_->directory()->journal_name(); }
  bool is_empty() const { return std::filesystem::is_empty(run_.path("")); }

  void stop() {
    daemon_.reset();
    changes_.reset();
  }
  void start(const Names& interfaces, const Names& taken_over, const std::string& rules = kKeptRules) {
    stop();
    changes_.emplace(prefix(), interfaces, taken_over, warn_);
    daemon_.emplace(rules, DaemonOptions{.run_changes = changes_->directory()});
  }
  void kill_and_start() {
    const std::filesystem::path file = journal();
    const Bytes left = read_file(file);
    stop();
    run_.write(file.lexically_relative(run_.path("")).native(), left);
    start({"a"}, {"a"});
  }
  void block(uint16_t port) {
    daemon_->put("edge", fmt::format("{{match: {{dst_port: {}}}, verdict: drop}}", port));
  }
  bool blocks(uint16_t port) { return daemon_->send_udp(port) == Verdict::Drop; }

  ScratchDirectory run_;
  Names warnings_;
  const std::function<void(const std::string&)> warn_ = [this](const std::string& text) {
    warnings_.push_back(text);
  };
  std::optional<state::RunChanges> changes_;
  std::optional<Daemon> daemon_;
};

TEST_F(RunDirectory, AChangeOutlastsAKillOnceItIsAcknowledged) {
  start({"a"}, {});
  client::Batch batch;
  for (int i = 0; i < 10000; ++i) add_drop(batch, std::to_string(i), 10000 + i);
  ASSERT_TRUE(daemon_->connect().commit(batch).ok());
  daemon_->ask("set", {{"op", "add"}, {"name", "bad"}, {"addresses", "192.0.2.1"}});
  kill_and_start();
  block(1);  // while a journal that was written in slices would still be a draft
  kill_and_start();
  daemon_->apply(kKeptRules + "default: tx\n");
  kill_and_start();
  EXPECT_TRUE(blocks(1) && blocks(19999));
  EXPECT_EQ(daemon_->send_udp(2), Verdict::Tx);
  EXPECT_THAT(daemon_->ask("sets", {{"name", "bad"}}), HasSubstr("192.0.2.1"));
  EXPECT_THAT(warnings_, IsEmpty());
}

TEST_F(RunDirectory, OnlyAStartThatTakesOverAFilterRestores) {
  start({"a", "b"}, {});
  block(1);
  start({"c", "b"}, {"b"});
  EXPECT_TRUE(blocks(1));
  start({"a"}, {"a"});
  EXPECT_FALSE(blocks(1));
  start({"b", "c"}, {});
  EXPECT_FALSE(blocks(1));
  start({"b"}, {"b"});
  EXPECT_FALSE(blocks(1));
}

TEST_F(RunDirectory, DaemonsShareNothing) {
  start({"a"}, {});
  block(1);
  const Names other = {"b"};
  EXPECT_FALSE(state::RunChanges(prefix(), other, other, warn_).directory()->has_journal());
  EXPECT_EQ(state::RunChanges(prefix(), {}, {}, warn_).directory(), nullptr);
  stop();
  const Names same = {"a"};
  EXPECT_FALSE(state::RunChanges(run_.path("changes-11-"), same, same, warn_).directory()->has_journal());
  start({"a"}, {"a"});
  EXPECT_TRUE(blocks(1));
}

TEST_F(RunDirectory, LiftingTheFilterForgets) {
  start({"a", "b"}, {});
  block(1);
  stop();
  EXPECT_EQ(state::forget_run_changes(prefix(), [](const std::string& name) { return name == "a"; }), 0U);
  EXPECT_EQ(state::forget_run_changes(prefix(), [](const std::string& name) { return name == "b"; }), 1U);
  EXPECT_TRUE(is_empty());

  start({"a"}, {});
  block(1);
  daemon_->stop();
  changes_->forget();
  EXPECT_TRUE(is_empty());
}

TEST_F(RunDirectory, ItFollowsOnExit) {
  const std::string open = usual_rules() + "on_exit: open\n";
  start({"a"}, {}, open);
  block(1);
  EXPECT_FALSE(exists(journal()));
  EXPECT_EQ(daemon_->status("state"), "null");
  daemon_->apply(kKeptRules);
  kill_and_start();
  EXPECT_TRUE(blocks(1));
  daemon_->apply(open);
  EXPECT_FALSE(exists(journal()));
  stop();
  EXPECT_TRUE(is_empty());
}

TEST_F(RunDirectory, AFullOrUnwritableOneIsOnlyAWarning) {
  const Names names = {"a"};
  EXPECT_EQ(state::RunChanges(run_.write("file", "") + "/changes-1-", names, names, warn_).directory(),
            nullptr);
  EXPECT_THAT(warnings_, ElementsAre(HasSubstr("may not outlast a crash or restart")));

  start({"a"}, {});
  block(1);
  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit tight{size_t{1} << 20, usual.rlim_max};
  setrlimit(RLIMIT_FSIZE, &tight);
  client::Batch batch;
  for (int i = 0; i < 4200; ++i) add_drop(batch, fmt::format("{:0255}", i), 2);
  EXPECT_TRUE(daemon_->connect().commit(batch).ok());
  const Outcome unsaved = daemon_->weirctl({"set", "add", "bad", "192.0.2.1"});
  const Outcome unsaved_rule = daemon_->weirctl({"add", "inner", "{name: x, verdict: next}"});
  setrlimit(RLIMIT_FSIZE, &usual);
  for (const Outcome& outcome : {unsaved, unsaved_rule}) {
    EXPECT_EQ(outcome.status, 0);
    EXPECT_THAT(outcome.err, HasSubstr("would not outlast a crash or restart"));
  }
  daemon_->ask("sync");
  kill_and_start();
  EXPECT_TRUE(blocks(1) && blocks(2));

  const std::filesystem::path file = journal();
  stop();
  std::filesystem::remove(file);
  create_directory(file);
  start({"a"}, {"a"});
  block(3);
  EXPECT_THAT(daemon_->ask("status"), HasSubstr("the changes from before the start are lost"));
}

}  // namespace
}  // namespace weir::test
