// The examples of docs/reference/tc.md and docs/reference/u32.md.
#include <gmock/gmock.h>

#include "tests/import/tc/loaded_policy.h"
#include "tests/support/frames.h"
#include "tests/support/paths.h"
#include "tests/support/process.h"

namespace weir::test {
namespace {

std::vector<std::string> fenced_blocks(const std::string& page, const std::string& language) {
  const std::string text = read_file(source_path(page));
  const std::string fence = "```" + language + "\n";
  std::vector<std::string> blocks;
  for (size_t at = text.find(fence); at != std::string::npos; at = text.find(fence, at)) {
    at += fence.size();
    blocks.push_back(text.substr(at, text.find("```", at) - at));
  }
  return blocks;
}

TEST(Manual, EachTcScriptGivesTheRulesShown) {
  const auto scripts = fenced_blocks("docs/reference/tc.md", "sh");
  const auto files = fenced_blocks("docs/reference/tc.md", "yaml");
  ASSERT_EQ(scripts.size(), 1U);
  ASSERT_EQ(files.size(), 1U);
  for (size_t i = 0; i < scripts.size(); ++i) {
    EXPECT_EQ(import_tc_text(scripts[i], "script").yaml, files[i]);
    EXPECT_NO_THROW(LoadedPolicy{files[i]});
  }
}

TEST(Manual, TheU32ExamplesDoWhatTheirNamesSay) {
  const auto files = fenced_blocks("docs/reference/u32.md", "yaml");
  ASSERT_EQ(files.size(), 2U);
  LoadedPolicy flat(files[0]);
  EXPECT_EQ(flat.fate(ethernet(ipv4(udp(1, 2), {.ttl = 1}))), "drop");
  EXPECT_EQ(flat.fate(ethernet(ipv4(udp(1, 2), {.src = "203.0.113.9"}), {.vlans = {5}})), "drop");
  EXPECT_EQ(flat.fate(ethernet(ipv6(udp(1, 123, from_hex("1700032a"))))), "drop");
  EXPECT_EQ(flat.fate(ethernet(ipv6(udp(1, 123, from_hex("23000000"))))), "pass");

  LoadedPolicy linked(files[1]);
  const auto tunnelled = [](const Layer& transport) {
    return ethernet(ipv4({4, ipv4(transport, {.options = Bytes(4, 1)}).bytes}, {.options = Bytes(8, 1)}));
  };
  EXPECT_EQ(linked.fate(tunnelled(tcp(1, 23))), "drop");
  EXPECT_EQ(linked.fate(tunnelled(tcp(1, 22))), "pass");
  EXPECT_EQ(linked.fate(tunnelled(udp(1, 23))), "pass");
}

}  // namespace
}  // namespace weir::test
