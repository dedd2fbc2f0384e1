// Keeps the manual and the example files true.
#include <gmock/gmock.h>

#include "tests/support/paths.h"
#include "tests/support/process.h"
#include "weir/packet/parser.h"
#include "weir/packet/value_names.h"
#include "weir/rules/install.h"
#include "weir/rules/shadow.h"

namespace weir::test {
namespace {

std::vector<std::string> code_blocks(const std::string& page, const std::string& language) {
  const std::string text = read_file(source_path(page));
  const std::string fence = "```" + language + '\n';
  std::vector<std::string> blocks;
  for (size_t at = text.find(fence); at != std::string::npos; at = text.find(fence, at)) {
    at += fence.size();
    blocks.push_back(text.substr(at, text.find("```", at) - at));
  }
  EXPECT_FALSE(blocks.empty()) << page;
  return blocks;
}

void expect_flawless(const Config& config) {
  Policy policy({.ports = config.port_names()});
  install(policy, config);
  EXPECT_THAT(config.warnings, testing::ElementsAre());
  EXPECT_THAT(shadow_warnings(config), testing::ElementsAre());
}

TEST(Manual, ExampleFilesAreFlawless) {
  size_t files = 0;
  for (const auto& entry : std::filesystem::directory_iterator(source_path("config"))) {
    if (entry.path().extension() != ".yaml") continue;
    expect_flawless(load_config(entry.path()));
    ++files;
  }
  EXPECT_GE(files, 3);
}

TEST(Manual, RuleExamplesAreFlawless) {
  std::vector<std::string> blocks = code_blocks("docs/rules.md", "yaml");
  for (std::string& block : code_blocks("docs/switching.md", "yaml")) blocks.push_back(std::move(block));
  for (const std::string& block : blocks) {
    SCOPED_TRACE(block);
    // A block is a whole file, or else a list of rules.
    const std::string around =
        "ports: [{name: wan, iface: a}, {name: lan, iface: b}]\nstages:\n- name: s\n  rules: [\n";
    std::string rules;
    for (size_t at = block.find("- {"); at != std::string::npos; at = block.find("- {", at + 1)) {
      rules.append("    ").append(block, at + 2, block.find('\n', at) - at - 2).append("\n    ,\n");
    }
    expect_flawless(parse_config(block.starts_with("- {") ? around + rules + "  ]" : block, "docs/rules.md"));
  }
}

TEST(Manual, SoAreThoseOfOtherPages) {
  for (const char* page : {"README.md", "docs/sets.md", "docs/balancer.md"}) {
    for (const std::string& block : code_blocks(page, "yaml")) expect_flawless(parse_config(block, page));
  }
}

TEST(Manual, NamesEveryFieldValueAndCause) {
  const std::string page = read_file(source_path("docs/rules.md"));
  std::vector<std::string_view> names(std::begin(kMalformedNames), std::end(kMalformedNames));
  for (const FieldInfo& field : kFields) {
    names.push_back(field.name);
    for (const NamedValue& value : value_names(field.syntax)) names.push_back(value.name);
  }
  for (const NamedValue& value : icmpv6_type_names()) names.push_back(value.name);
  for (const std::string_view name : names)
    EXPECT_TRUE(page.find('`' + std::string(name) + '`') != std::string::npos) << name;
}

TEST(Manual, ConsoleExamplesPrintWhatTheyShow) {
  for (const std::string& block : code_blocks("docs/offline.md", "console")) {
    const size_t end = block.find('\n');
    const Outcome outcome =
        run({"sh", "-c", R"(cd "$0" && PATH="$1:$PATH" && exec 2>&1 && )" + block.substr(2, end - 2),
             source_path(""), build_path("bin")});
    EXPECT_EQ(outcome.out, block.substr(end + 1));
  }
}

}  // namespace
}  // namespace weir::test
