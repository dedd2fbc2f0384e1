// What can be checked of the manual without a daemon: its links, its YAML, and the commands that it names.
#include <gmock/gmock.h>

#include <map>
#include <regex>

#include "tests/manual/commands.h"
#include "tests/manual/rule_file.h"
#include "tests/support/paths.h"
#include "tests/support/process.h"

namespace weir::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

const std::map<std::string, Page>& all_pages() {
  static const std::map<std::string, Page> kPages = [] {
    std::map<std::string, Page> pages;
    for (const std::string& name : page_names()) pages[name] = read_page(name);
    return pages;
  }();
  return kPages;
}

std::vector<Example> all_examples() {
  std::vector<Example> examples;
  for (const auto& [name, page] : all_pages())
    examples.insert(examples.end(), page.examples.begin(), page.examples.end());
  return examples;
}

TEST(Manual, LinksLeadToFilesAndHeadings) {
  std::map<std::string, Page> pages = all_pages();
  pages["CHANGELOG.md"] = read_page("CHANGELOG.md");
  for (const auto& [name, page] : pages) {
    for (const std::string& link : page.links) {
      if (link.starts_with("https://")) continue;
      const size_t hash = link.find('#');
      const std::string file = hash == 0 ? name
                                         : (std::filesystem::path(name).parent_path() / link.substr(0, hash))
                                               .lexically_normal()
                                               .string();
      EXPECT_TRUE(std::filesystem::exists(source_path(file))) << name << " links to " << link;
      if (hash == std::string::npos) continue;
      EXPECT_TRUE(all_pages().contains(file) && all_pages().at(file).anchors.contains(link.substr(hash + 1)))
          << name << " links to " << link;
    }
  }
}

TEST(Manual, TheContentsLinkToEveryPageAndTheReadmeToEveryGuide) {
  for (const std::string& name : page_names()) {
    if (name == "docs/README.md" || name.starts_with("docs/guides/")) {
      EXPECT_THAT(all_pages().at("README.md").links, testing::Contains(name));
    }
    if (name.ends_with("README.md")) continue;
    EXPECT_THAT(all_pages().at("docs/README.md").links, testing::Contains(name.substr(name.find('/') + 1)));
  }
}

TEST(Manual, PagesThatOtherFilesNameExist) {
  const Outcome found =
      run({"grep", "-rhoE", R"(docs/[a-z0-9/-]+\.md)", source_path("app"), source_path("bench"),
           source_path("config"), source_path("lib"), source_path("scripts")});
  ASSERT_EQ(found.status, 0) << found.err;
  for (const std::string& name : lines_of(found.out)) EXPECT_TRUE(all_pages().contains(name)) << name;
}

TEST(Manual, EveryYamlBlockLoadsWithoutAWarning) {
  const ScratchDirectory scratch;
  size_t loaded = 0;
  for (const Example& example : all_examples()) {
    if (!loads_alone(example)) continue;
    const Outcome outcome =
        run({build_path("bin/weir"), "check", scratch.write("rules.yaml", as_rule_file(example.text))});
    EXPECT_EQ(outcome.status, 0) << example.place;
    EXPECT_EQ(std::regex_replace(outcome.err, std::regex(".*: note: .*\n"), ""), "") << example.place;
    ++loaded;
  }
  EXPECT_GT(loaded, 20);
}

TEST(Manual, CommandsAndOptionsThatItNamesAreInTheHelp) {
  const std::regex named("(weir|weirctl|weir-bench) ([a-z]+)\\b(.*)");
  std::map<std::string, Outcome> helps;
  for (const Example& example : all_examples()) {
    std::smatch parts;
    if (example.form == Example::Form::Block || !commands_in(example).empty() ||
        !std::regex_match(example.text, parts, named))
      continue;
    const auto [help, is_new] = helps.try_emplace(parts.str(1) + ' ' + parts.str(2));
    if (is_new) help->second = run({build_path("bin/" + parts.str(1)), parts[2], "--help"});
    EXPECT_EQ(help->second.status, 0) << example.place << ": " << example.text;
    for (const std::string& word : words_of(parts[3])) {
      if (std::isupper(word[0]) != 0) continue;
      EXPECT_THAT(help->second.out, HasSubstr(word)) << example.place;
    }
  }
  EXPECT_GT(helps.size(), 20);
}

TEST(Manual, EachExemptionIsStillNeeded) {
  std::vector<std::string> texts;
  for (const Example& example : all_examples()) {
    if (example.form == Example::Form::Block) texts.push_back(example.text);
    for (const Command& command : commands_in(example)) texts.push_back(command.text);
  }
  for (const Exemption& exemption : exemptions()) {
    EXPECT_TRUE(std::ranges::any_of(texts, [&](const std::string& text) { return exemption.covers(text); }))
        << exemption.pattern << ", which " << exemption.reason;
  }
}

TEST(ManualReader, FindsCommandsInEveryForm) {
  const Page page = parse_page("p.md", R"(# The `a` b-c, d
See `weirctl stats`, [this](x.md#y) and `weirctl set
add a ::1`.

    indented \
    more

| To | Run |
|---|---|
| `weirctl top` | `weirctl rules \| wc` |

```console
$ shown
output
```
```yaml
not: one
```
)");
  std::vector<std::string> found;
  for (const Example& example : page.examples) {
    for (const Command& command : commands_in(example))
      found.push_back(example.place + ' ' + command.text + '>' + command.output.value_or(""));
  }
  EXPECT_THAT(found, ElementsAre("p.md:2 weirctl set add a ::1>", "p.md:5 indented more>",
                                 "p.md:10 weirctl rules | wc>", "p.md:12 shown>output\n"));
  EXPECT_THAT(page.links, ElementsAre("x.md#y"));
  EXPECT_THAT(page.anchors, ElementsAre("the-a-b-c-d"));
  EXPECT_EQ(runnable("a -B KEY=VALUE... [--by x|y] '[N]' | b  # C"),
            R"(a -B "$KEY"="$VALUE" --by x '[N]' | b )");
}

}  // namespace
}  // namespace weir::test
