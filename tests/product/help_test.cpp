// The man pages and the completion come from the programs' help. These tests see that nothing is lost on the
// way.
#include <gmock/gmock.h>

#include <sstream>

#include "tests/support/paths.h"
#include "tests/support/process.h"

namespace weir::test {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

std::vector<std::string> words_of(const std::string& text) {
  std::istringstream in(text);
  std::vector<std::string> words;
  for (std::string word; in >> word;) words.push_back(word);
  return words;
}

Outcome run_with_programs(const std::string& script, const std::string& argument = {}) {
  return run({"bash", "-c", "PATH=$0:$PATH; " + script, build_path("bin"), argument});
}

// The last word of the line is the one to complete.
std::vector<std::string> completions_of(const std::string& line) {
  const Outcome outcome = run_with_programs(
      "source '" + source_path("packaging/completion.bash").string() + R"('; read -ra COMP_WORDS <<<"$1"
      [[ $1 != *' ' ]] || COMP_WORDS+=(''); COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
      _weir "${COMP_WORDS[0]}" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}")",
      line);
  EXPECT_EQ(outcome.err, "");
  return words_of(outcome.out);
}

// As the program itself names them when it meets one that it does not know.
std::vector<std::string> choices_after(const std::string& line) {
  return words_of(run_with_programs(line + " 2>&1 | sed -n 's/.*expected one of: //p' | tr -d ,").out);
}

TEST(Help, CompletionAndManPagesHaveEveryCommandAndOption) {
  if (!is_installed("mandoc")) GTEST_SKIP() << "needs mandoc";
  for (const std::string page : {"weir.8", "weirctl.8", "weir-bench.1"}) {
    const std::string program = page.substr(0, page.find('.'));
    const std::string file = build_path("packaging/" + page);
    // help2man dates a page by its month, which mandoc shows as it is.
    EXPECT_EQ(run_with_programs("mandoc -T lint -W warning \"$1\" | grep -v 'cannot parse date'", file).out,
              "");
    const std::string text =
        run_with_programs("mandoc -T ascii -O width=999 \"$1\" | sed 's/.\\x08//g'", file).out;

    std::vector<std::string> commands = completions_of(program + " ");
    EXPECT_GT(commands.size(), 3);
    if (program != "weir-bench") {
      EXPECT_EQ(commands, choices_after(program + " qqqqqq"));
    }
    if (program == "weir") commands.emplace_back("--");
    for (const std::string& command : commands) {
      const std::string line = program + " " + command;
      SCOPED_TRACE(line);
      std::string heading = command == "--" ? "live traffic" : line;
      for (char& c : heading) c = static_cast<char>(std::toupper(c));
      EXPECT_THAT(text, HasSubstr("\n" + heading + "\n"));
      const std::vector<std::string> options = completions_of(line + " --");
      std::istringstream help(run_with_programs(line + " --help").out);
      for (std::string row; std::getline(help, row);) {
        if (row.find("--help") != std::string::npos || row.ends_with(':')) continue;
        const std::vector<std::string> words = words_of(row);
        if (row.starts_with("  --")) {
          EXPECT_THAT(options, Contains(words[0]));
        }
        for (const std::string& word : words)
          EXPECT_TRUE(word.ends_with("sage:") || text.find(word) != std::string::npos) << word;
      }
    }
  }
}

TEST(Help, CompletionKnowsWhereItIs) {
  EXPECT_THAT(completions_of("weirctl --control set statu"), ElementsAre("status"));
  EXPECT_THAT(completions_of("weirctl --timeout 1s set l"), ElementsAre("load", "list"));
  EXPECT_THAT(completions_of("weirctl set --ttl 1h a"), ElementsAre("add"));
  EXPECT_THAT(completions_of("weirctl set add a"), IsEmpty());
  EXPECT_THAT(completions_of("weirctl --control "), IsEmpty());
  EXPECT_THAT(completions_of("weir import c"), ElementsAre("classbench"));
  EXPECT_THAT(completions_of("weir -l 0,1 --con"), IsEmpty());
  EXPECT_THAT(completions_of("weir -l 0,1 -- --conf"), ElementsAre("--config"));
}

}  // namespace
}  // namespace weir::test
