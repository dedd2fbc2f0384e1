// Runs each page's commands in order, in the sandbox of rig.sh, after the page's set-up in scenes.sh.
#include <gmock/gmock.h>
#include <unistd.h>

#include <regex>

#include "tests/manual/commands.h"
#include "tests/manual/rule_file.h"
#include "tests/support/frames.h"
#include "tests/support/paths.h"
#include "tests/support/process.h"

namespace weir::test {
namespace {

constexpr int kMachineLacksSomething = 77;

std::string shell_word(const std::string& text) {
  return '\'' + std::regex_replace(text, std::regex("'"), R"('\'')") + '\'';
}

// Such as docs/guides/load-balancer.md as load_balancer. The second README needs another name.
std::string scene_of(const std::string& page) {
  if (page == "docs/README.md") return "contents";
  return std::regex_replace(std::filesystem::path(page).stem().string(), std::regex("\\W"), "_");
}

// Writes the blocks for the scene to take, and returns the calls of rig.sh that go through the page.
std::string steps_of(const Page& page, const ScratchDirectory& scratch) {
  std::filesystem::create_directory(scratch.path("blocks"));
  std::string steps;
  std::string last_steps;
  size_t number = 0;
  for (const Example& example : page.examples) {
    const std::string id = std::to_string(++number);
    const std::string where = ' ' + id + ' ' + shell_word(example.place) + ' ';
    const std::vector<Command> commands = commands_in(example);
    if (example.form == Example::Form::Block) {
      scratch.write("blocks/" + id, example.text);
      if (commands.empty() && !loads_alone(example) && !is_exempt(example.text))
        last_steps += "expect_taken" + where + '\n';
    }
    for (const Command& command : commands) {
      if (is_exempt(command.text)) continue;
      steps += "example" + where + shell_word(command.text) + ' ' + shell_word(runnable(command.text)) +
               (command.output ? ' ' + shell_word(*command.output) : "") + '\n';
    }
  }
  return steps + "hook after\n" + last_steps;
}

Outcome run_page(const std::string& scene, const Page& page) {
  const ScratchDirectory scratch;
  scratch.write("steps.sh", steps_of(page, scratch));
  const Bytes web = ethernet(ipv4(tcp(40000, 80)));
  scratch.write("sample.pcap", pcap_file({web, ethernet(arp(1)), web.substr(0, 20)}));
  return run({"timeout", "--signal=KILL", "200", source_path("tests/manual/rig.sh"), build_path(""),
              scratch.path(""), scene});
}

class ManualPage : public testing::TestWithParam<std::string> {
  void SetUp() override {
    if (geteuid() != 0 || run({"unshare", "--net", "--mount", "true"}).status != 0)
      GTEST_SKIP() << "needs root, to make namespaces";
  }
};

TEST_P(ManualPage, ExamplesWork) {
  const Outcome outcome = run_page(scene_of(GetParam()), read_page(GetParam()));
  if (outcome.status == kMachineLacksSomething) GTEST_SKIP() << outcome.err;
  EXPECT_EQ(outcome.status, 0) << outcome.err;
}

INSTANTIATE_TEST_SUITE_P(Each, ManualPage, testing::ValuesIn(page_names()),
                         [](const auto& page) { return scene_of(page.param); });

using ManualRig = ManualPage;

TEST_F(ManualRig, FailsOnAnExampleThatIsWrongOrNotRun) {
  for (const char* markdown :
       {"    weir check missing.yaml | cat\n    true\n", "    false && true\n", "    echo UNSET\n",
        "    weir-bench lookup --no-such-option\n", "```console\n$ echo a\nb\n```\n", "```json\n{}\n```\n"}) {
    const Outcome outcome = run_page("none", parse_page("p.md", markdown));
    if (outcome.status == kMachineLacksSomething) GTEST_SKIP() << outcome.err;
    EXPECT_NE(outcome.status, 0) << markdown;
    EXPECT_THAT(outcome.err, testing::HasSubstr("failed at p.md:1")) << markdown;
  }
}

}  // namespace
}  // namespace weir::test
