#include "weir/config/yaml.h"

#include <gmock/gmock.h>

#include "tests/support/input_error.h"

namespace weir::test {
namespace {

using testing::HasSubstr;
using testing::StartsWith;

std::string outline(const Node& node) {
  if (node.kind() == Node::Kind::Empty) return "_";
  if (node.kind() == Node::Kind::Scalar) return '<' + std::string(node.text()) + '>';
  std::string out;
  if (node.kind() == Node::Kind::List) {
    for (const Node& item : node.items()) out += outline(item);
    return '[' + out + ']';
  }
  for (const Member& member : node.members()) out.append(member.key.text()).append(outline(member.value));
  return '{' + out + '}';
}

std::string outline_of(std::string_view text) { return outline(YamlDocument(text).root()); }
std::string yaml_error(std::string_view text) {
  return input_error([&] { outline_of(text); });
}

TEST(Yaml, KeepsScalarsAsText) {
  EXPECT_EQ(outline_of("[053, '053', no, 1e3, ~, null, 'null', '', !!str 5]"),
            "[<053><053><no><1e3>__<null><><5>]");
  EXPECT_EQ(outline_of("# nothing\n"), "_");
  EXPECT_EQ(outline_of("---\na: 1\n...\n---\n"), "{a<1>}");
}

TEST(Yaml, TakesBareIpv6AddressesAndKeepsTheColumns) {
  const YamlDocument document("a: [::/0, fe80::, 'x::y', z]\nb: 2001:db8::\n");
  EXPECT_EQ(outline(document.root()), "{a[<::/0><fe80::><x::y><z>]b<2001:db8::>}");
  EXPECT_EQ(document.root().find("a")->items()[3].position().column, 27);
}

TEST(Yaml, ResolvesAliasesAndMerges) {
  EXPECT_EQ(outline_of("[&a {x: 1, y: 2}, &b {y: 3, z: &s 4}, {<<: [*a, *b], x: *s}]"),
            "[{x<1>y<2>}{y<3>z<4>}{x<4>y<2>z<4>}]");
}

TEST(Yaml, SaysWhereAndWhyTheSyntaxIsWrong) {
  const std::pair<std::string, std::string> cases[] = {
      {"a: 1\nb: 2\na: 3", "3:1: the key 'a' is repeated; it was first given on line 1"},
      {"a: 1\n---\nb: 2", "2:1: a second YAML document starts here"},
      {"a: *b", "1:4: no anchor 'b'"},
      {"a: &b [*b]", "1:8: no anchor 'b'"},
      {"a: ! 10.0.0.0/8", "1:4: in YAML, ! starts a tag and does not negate"},
      {"a: !22", "1:4: in YAML, ! starts a tag"},
      {"a: ! [1, 2]", "1:4: in YAML, ! starts a tag"},
      {"{[a]: 1}", "1:2: a key must be a plain word"},
      {"a: {<<: 1}", "1:9: found a single value; expected a mapping"},
      {"a: 'open\nb: 2\n", "1:4: this quote is never closed"},
      {"a: 1\nb 2\nc: 3\n", "2:1: this is not `key: value`"},
      {"a: [1, 2\nb: 3",
       "2:2: not valid YAML: did not find expected ',' or ']' for the bracket at line 1, column 4"},
      {"a: 1\nb: x\x01y", "2:4: this holds an invisible or unreadable character"},
      {"a: 1 # \xe4\nb: l\xe4"
       "b",
       "2:4: this holds an invisible or unreadable character"},
      {std::string("a: 1\nb: \0", 9), "2:4: found a zero byte"}};
  for (const auto& [text, error] : cases) EXPECT_THAT(yaml_error(text), StartsWith(error));
  EXPECT_THAT(yaml_error("a:\u00a01\nb: 2\n"), HasSubstr("non-breaking space"));
  EXPECT_THAT(yaml_error("a:\u00a01\n# x\nb: 2\n"), HasSubstr("line 1 holds a non-breaking space"));
  EXPECT_THAT(yaml_error("```yaml\na: 1\n```\n"), HasSubstr("Markdown fence"));
  EXPECT_THAT(yaml_error("a:\n\t- 1\n"),
              testing::AllOf(StartsWith("2:1: "), HasSubstr("indent with spaces")));
  EXPECT_THAT(yaml_error("a:\n  b: 1\n c: 2\n"),
              testing::AllOf(StartsWith("3:2: "), HasSubstr("indentation")));
}

TEST(Yaml, FindsARepeatAmongManyKeys) {
  std::string text;
  for (unsigned i = 0; i < 100'000; ++i) text += 'k' + std::to_string(i) + ": 1\n";
  EXPECT_THAT(yaml_error(text + "k7: 1"), StartsWith("100001:1: the key 'k7' is repeated"));
}

TEST(Yaml, RefusesAbsurdNesting) {
  const auto nested = [](size_t depth) { return std::string(depth, '[') + std::string(depth, ']'); };
  EXPECT_EQ(outline_of(nested(kMaxYamlDepth)), nested(kMaxYamlDepth));
  EXPECT_THAT(yaml_error(nested(1'000'000)), StartsWith("1:33: this is nested more than 32 deep"));
  EXPECT_THAT(yaml_error("[&a " + nested(kMaxYamlDepth - 1) + ", [*a]]"),
              HasSubstr("nested more than 32 deep"));
}

TEST(Yaml, RefusesAliasBombs) {
  for (const std::string open : {"[", "{<<: ["}) {
    std::string text = "- &a0 {k: v}\n";
    for (unsigned level = 1; level < 14; ++level) {
      text += "- &a" + std::to_string(level) + ' ' + open;
      for (unsigned i = 0; i < 9; ++i) text += "*a" + std::to_string(level - 1) + ", ";
      text += open == "[" ? "]\n" : "]}\n";
    }
    EXPECT_THAT(yaml_error(text), HasSubstr("aliases expand to more than the limit of 64 MiB"));
  }
}

}  // namespace
}  // namespace weir::test
