// The limits that need a daemon, each under a cap on memory. tests/product/limits_test.cpp has the others.
#include "tests/live/rig/lab.h"

namespace weir::test {
namespace {

class LiveLimits : public Lab {
 protected:
  // In the scripts, "$@" is weirctl and "$0" a scratch file.
  void expect_refusals(const std::vector<std::pair<std::string, std::string>>& scripts_and_messages) {
    start(kBothPorts + "idle: sleep\nsets: {bad: {}}" + kBridge,
          {.wrapper = {"prlimit", "--data=1500000000"}});
    const std::string before = daemon->weirctl({"set", "list", "bad"}).out;
    const ScratchDirectory scratch;
    for (const auto& [script, message] : scripts_and_messages) {
      std::vector<std::string> command = daemon->weirctl_words({});
      command.insert(command.begin(),
                     {"prlimit", "--data=100000000", "sh", "-c", script, scratch.path("huge")});
      const Outcome outcome = run(command);
      EXPECT_EQ(outcome.status, 2) << script;
      EXPECT_THAT(outcome.err, HasSubstr(message));
    }
    EXPECT_EQ(daemon->weirctl({"set", "list", "bad"}).out, before);
  }
};

TEST_F(LiveLimits, OfBatchesAndFiles) {
  expect_refusals(
      {{R"(yes x | "$@" batch -)", "the lines after this one were not read"},
       {R"("$@" batch /dev/zero)", "longer than 4 MiB"},
       {R"(printf '{"op":"add","stage":"edge","rule":%s%s}\n' $(yes [ | head -n 99999 | tr -d '\n') \
                         $(yes ] | head -n 99999 | tr -d '\n') | "$@" batch -)",
        "deeper than 32"},
       {R"(truncate -s 513M "$0"; "$@" apply "$0")", "512 MiB"}});
}

TEST_F(LiveLimits, OfChangesToASet) {
#ifndef NDEBUG
  GTEST_SKIP() << "takes minutes without optimisation";
#endif
  // Each of these ranges is 190 prefixes.
  expect_refusals(
      {{R"(printf '%x::1-%x:0:ffff:ffff:ffff:ffff:ffff:fffe\n' $(seq 8192 30000 | sed p) | "$@" set add bad -)",
        "at most 4000000 run-time changes"}});
}

}  // namespace
}  // namespace weir::test
