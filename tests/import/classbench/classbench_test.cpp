#include "weir/import/classbench/classbench.h"

#include <gmock/gmock.h>

#include "tests/support/input_error.h"
#include "tests/support/paths.h"
#include "tests/support/process.h"
#include "weir/config/config.h"
#include "weir/import/classbench/import_classbench.h"

namespace weir::test {
namespace {

using testing::HasSubstr;

constexpr char kSmallSet[] =
    "@192.0.2.9/24\t198.51.100.7/32\t1024 : 65535\t80 : 80\t0x06/0xFF\t0x0000/0x0200\t\n"
    "@0.0.0.0/0\t10.0.0.0/8\t0 : 65535\t53 : 53\t0x00/0x00\t0x0000/0x0000\t\r\n"
    "\n# a comment\n"
    "@0.0.0.0/0 10.0.0.0/8 1024:65535 0:65535 1/255\n"
    "@0.0.0.0/0\t0.0.0.0/0\t0 : 65535\t0 : 65535\t0x00/0x00";

TEST(ClassBench, ImportsRulesInOrder) {
  const ScratchDirectory scratch;
  const Imported imported = import_classbench(scratch.write("set", kSmallSet));
  EXPECT_THAT(imported.yaml, testing::EndsWith(R"(    rules:
      - {name: r1, match: {src_ip: 192.0.2.0/24, dst_ip: 198.51.100.7, ip_proto: tcp, src_port: 1024-65535, dst_port: 80}, verdict: drop}
      - {name: r2, match: {dst_ip: 10.0.0.0/8, dst_port: 53}, verdict: drop}
      # no packet can match {name: r3, match: {dst_ip: 10.0.0.0/8, ip_proto: icmp, src_port: 1024-65535}, verdict: drop}
      - {name: r4, match: {src_ip: 0.0.0.0/0}, verdict: drop}
default: pass
)"));
  EXPECT_THAT(imported.warnings, testing::ElementsAre(testing::AllOf(HasSubstr("set:5:1: warning: "),
                                                                     HasSubstr("1 of the 4 rules"))));
}

TEST(ClassBench, ReadsGzipAndNoticesWhenItIsCutOff) {
  const ScratchDirectory scratch;
  const std::string packed = run({"gzip"}, kSmallSet).out;
  EXPECT_EQ(read_classbench(scratch.write("whole", packed)).size(), 4);
  EXPECT_THAT(
      input_error([&] { read_classbench(scratch.write("cut", packed.substr(0, packed.size() - 3))); }),
      HasSubstr("cut: the gzipped file is cut off"));
}

TEST(ClassBench, SaysWhereAndWhyALineIsWrong) {
  const ScratchDirectory scratch;
  const std::pair<std::string, std::string> cases[] = {
      {"", "set:1:1: the file holds no rules"},
      {"\n@1.2.3/8", "set:2:2: found '1.2.3/8'; expected an IPv4 prefix"},
      {"@1.2.3.4/33", "set:1:10: found '33'; expected a prefix length"},
      {"@1.2.3.4/8 1.2.3.4/8 9 : 8", "set:1:26: found '8'; expected the range to end at 9 or above"},
      {"@1.2.3.4/8 1.2.3.4/8 0 : 65536", "set:1:26: found '65536'; expected a port"},
      {"@1.2.3.4/8 1.2.3.4/8 0 : 1 0 : 1 0x06", "set:1:38: found the end of the line; expected '/'"},
      {"@1.2.3.4/8 1.2.3.4/8 0 : 1 0 : 1 6/255 @1.2.3.4/8", "set:1:40: found '@1.2.3.4/8'; expected flags"}};
  for (const auto& test : cases) {
    EXPECT_THAT(input_error([&] { read_classbench(scratch.write("set", test.first)); }),
                HasSubstr(test.second));
  }
}

TEST(ClassBench, ImportedSetsLoadAsTheSameMatches) {
  WEIR_NEEDS_SHARED("classbench");
  for (const std::string name : {"acl1_10k", "fw4_1k", "ipc1_1k"}) {
    const auto file = shared_path("classbench/" + name + ".rules.gz");
    const Config config = parse_config(import_classbench(file).yaml, "imported");
    size_t loaded = 0;
    for (const ClassBenchRule& rule : read_classbench(file)) {
      Bytes match;
      append_match(match, rule);
      if (!can_match(rule)) continue;
      ASSERT_EQ(config.rules[0].at(loaded++).match, match);
    }
    EXPECT_EQ(loaded, config.rules[0].size());
  }
}

}  // namespace
}  // namespace weir::test
