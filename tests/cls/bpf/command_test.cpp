// The bpf stage and plug-ins through `weir check`, `replay` and `explain`, and the manual's examples.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include <sstream>

#include "tests/support/compilers.h"
#include "tests/support/frames.h"
#include "tests/support/paths.h"
#include "weir/config/yaml.h"

namespace weir::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

// The fenced blocks of one language in a page of the manual.
std::vector<std::string> blocks_in(const std::string& page, const std::string& language) {
  const std::string text = read_file(source_path("docs/reference/" + page));
  const std::string fence = "```" + language + "\n";
  std::vector<std::string> blocks;
  for (size_t at = text.find(fence); at != std::string::npos; at = text.find(fence, at)) {
    at += fence.size();
    blocks.push_back(text.substr(at, text.find("```", at) - at));
  }
  return blocks;
}

class StageCommand : public testing::Test {
 protected:
  std::string stages(const std::string& list) const {
    return scratch_.write("rules.yaml", "version: 1\nports: [{name: wan, iface: test0}]\nstages:\n" + list);
  }

  // Each as "VERDICT RULE".
  std::vector<std::string> replay(const std::string& rules, const std::vector<Bytes>& frames) const {
    const Outcome outcome = run({weir_, "replay", rules, scratch_.write("in.pcap", pcap_file(frames)),
                                 "--trace", scratch_.path("trace")});
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    std::vector<std::string> verdicts;
    std::istringstream trace(read_file(scratch_.path("trace")));
    for (std::string line; std::getline(trace, line);) {
      const YamlDocument packet(line);
      const Node& rule = *packet.root().find("rule");
      verdicts.push_back(fmt::format("{} {}", packet.root().find("verdict")->text(),
                                     rule.kind() == Node::Kind::Scalar ? rule.text() : "null"));
    }
    return verdicts;
  }

  std::string refusal(const std::string& list) const {
    const Outcome outcome = run({weir_, "check", stages(list)});
    EXPECT_EQ(outcome.status, 2);
    return outcome.err;
  }

  ScratchDirectory scratch_;
  std::string weir_ = build_path("bin/weir");
};

Bytes to_port(uint16_t port, ByteView payload = {}) { return ethernet(ipv4(udp(9, port, payload))); }

TEST_F(StageCommand, FiltersKeepTheirOrderAndRanges) {
  const std::string rules = stages(R"(
  - name: s
    type: bpf
    rules:
      - {name: low, filter: src host 192.0.2.1 and dst portrange 100-199, verdict: pass}
      - {name: mid, filter: src host 192.0.2.1 and dst portrange 200-299, verdict: drop}
      - {name: any, filter: src host 192.0.2.1, verdict: pass}
      - {name: wide, priority: 5, filter: dst portrange 1000-2000, verdict: drop}
)");
  EXPECT_THAT(
      replay(rules, {to_port(150), to_port(250), to_port(999), to_port(1000), to_port(1024), to_port(2000),
                     to_port(2001)}),
      ElementsAre("pass low", "drop mid", "pass any", "drop wide", "drop wide", "drop wide", "pass any"));
  const Outcome counted =
      run({weir_, "replay", rules, scratch_.write("one.pcap", pcap_file({to_port(250)})), "--json"});
  for (const char* count : {R"("low","packets":0)", R"("mid","packets":1)", R"("any","packets":0)"})
    EXPECT_THAT(counted.out, HasSubstr(count));
}

TEST_F(StageCommand, BadProgramsGetTheirPlace) {
  scratch_.write("bad.o", "\177ELF");
  const std::string errors = refusal(
      "  - name: s\n    type: bpf\n    rules:\n      - {filter: tcp port, verdict: drop}\n      - {object: "
      "bad.o, verdict: drop}\n");
  EXPECT_THAT(errors, HasSubstr("rules.yaml:7:18: the filter 'tcp port' does not compile"));
  EXPECT_THAT(errors, HasSubstr("rules.yaml:8:18: the object \"" + scratch_.path("bad.o") +
                                "\" is not an eBPF object"));
}

TEST_F(StageCommand, BpfManualsExamplesWork) {
  const std::vector<std::string> files = blocks_in("bpf.md", "yaml");
  ASSERT_EQ(files.size(), 2U);
  EXPECT_THAT(replay(scratch_.write("filters.yaml", files[0]),
                     {ethernet(ipv4(tcp(1, 2, 0x29))), ethernet(ipv4(udp(123, 2, Bytes(400, 'x')))),
                      ethernet(arp(1)), to_port(1)}),
              ElementsAre("drop xmas", "drop ntp", "pass arp", "pass null"));

  compile_bpf(scratch_, "quota.o", blocks_in("bpf.md", "c").at(0));
  const std::string rules = scratch_.write("objects.yaml", files[1]);
  const Bytes large = to_port(1, Bytes(900, 'x'));
  EXPECT_THAT(replay(rules, {large, large, ethernet(ipv4(udp(1, 1), {.src = "192.0.2.2"}))}),
              ElementsAre("pass null", "drop quota", "pass null"));
}

TEST_F(StageCommand, ExplainSaysWhenTheProgramChose) {
  compile_bpf(scratch_, "syn.o", read_file(source_path("examples/bpf/syn_check.c")));
  const std::string rules =
      stages("  - {name: s, type: bpf, rules: [{name: syn, object: syn.o, verdict: tx}]}");
  const std::string out = run({weir_, "explain", rules, "ip_proto=tcp", "tcp_flags=0x02"}).out;
  EXPECT_THAT(out, testing::EndsWith("syn.o\"\n  the rule's program gave the verdict\nverdict: drop\n"));
}

TEST_F(StageCommand, PluginManualsExampleWorks) {
  compile_plugin(scratch_, "jumbo.so", blocks_in("plugins.md", "c").at(0));
  EXPECT_THAT(replay(scratch_.write("rules.yaml", blocks_in("plugins.md", "yaml").at(1)),
                     {to_port(1), to_port(1, Bytes(1500, 'x'))}),
              ElementsAre("pass null", "drop big"));
}

TEST_F(StageCommand, SearchPluginBuildsAgainstAnInstalledWeir) {
  std::filesystem::copy(source_path("examples/search_plugin"), scratch_.path("source"));
  const std::vector<std::vector<std::string>> steps = {
      {WEIR_CMAKE, "--install", build_path("lib/sdk"), "--prefix", scratch_.path("usr")},
      {WEIR_CMAKE, "--install", build_path("lib/client"), "--prefix", scratch_.path("usr")},
      {WEIR_CMAKE, "--install", build_path("app"), "--prefix", scratch_.path("usr")},
      {WEIR_CMAKE, "-S", scratch_.path("source"), "-B", scratch_.path("build"),
       std::string("-DCMAKE_CXX_COMPILER=") + WEIR_CXX, "-DCMAKE_PREFIX_PATH=" + scratch_.path("usr")},
      {WEIR_CMAKE, "--build", scratch_.path("build")}};
  for (const std::vector<std::string>& step : steps) {
    const Outcome outcome = run(step);
    ASSERT_EQ(outcome.status, 0) << outcome.out << outcome.err;
  }
  EXPECT_TRUE(std::filesystem::exists(scratch_.path("usr/include/weir/sdk/bpf.h")));
  weir_ = scratch_.path("usr/bin/weir");

  const std::string rules = scratch_.write("search.yaml", blocks_in("plugins.md", "yaml").at(0));
  EXPECT_THAT(replay(rules, {to_port(1, "GET /etc/passwd"), to_port(1, Bytes(190, ' ') + "/etc/passwd"),
                             ethernet(arp(1))}),
              ElementsAre("drop probe", "pass null", "pass null"));
  EXPECT_THAT(refusal("  - name: s\n    plugin: build/libsearch.so\n    rules:\n      - {text: abc, within: "
                      "2, verdict: drop}"),
              HasSubstr("rules.yaml:7:29: `within` must be"));
}

// Answers with a packet's ports.
constexpr const char* kEchoPlugin = R"(
#include <weir/sdk/plugin.h>
static const char* const keys[] = {KEY, 0};
static const char* check(const struct weir_value* rule, size_t* key) { return 0; }
static void* build(const struct weir_value* const* rules, size_t count) { return count < 3 ? (void*)keys : 0; }
static void destroy(void* classifier) {}
static void classify(const void* classifier, const struct weir_packet* packets, size_t count, struct weir_finding* findings) {
  for (size_t i = 0; i < count; ++i) findings[i] = (struct weir_finding){packets[i].dst_port, packets[i].src_port};
}
const struct weir_plugin ENTRY = {VERSION, TYPE, keys, check, build, classify, destroy};
)";

std::string echo_plugin(const ScratchDirectory& scratch, const std::string& name,
                        const std::string& change = "-DSAME") {
  return compile_plugin(scratch, name, kEchoPlugin,
                        {"-Wno-macro-redefined", "-DKEY=\"k\"", "-DENTRY=weir_plugin_entry", "-DVERSION=1",
                         "-DTYPE=\"echo\"", change});
}

TEST_F(StageCommand, PluginsFindingsAreChecked) {
  echo_plugin(scratch_, "echo.so");
  const std::string rules = stages(
      "  - {name: s, plugin: echo.so, rules: [{name: b, verdict: drop}, {name: a, priority: 1, verdict: "
      "tx}]}");
  const auto answer = [](uint16_t rule, uint16_t result) { return ethernet(ipv4(udp(rule, result))); };
  EXPECT_THAT(
      replay(rules, {answer(0, 0), answer(0, 1), answer(1, 1), answer(1, 3), answer(1, 99), answer(2, 1)}),
      ElementsAre("pass null", "tx a", "drop b", "pass b", "aborted b", "aborted null"));
}

TEST_F(StageCommand, BadPluginsAreRefused) {
  const std::string good = read_file(echo_plugin(scratch_, "echo.so"));
  const std::pair<std::string, const char*> cases[] = {
      {"absent.so", "absent.so\" cannot be read: No such file"},
      {scratch_.write("text.so", "text"), "is not a shared object"},
      {scratch_.write("cut.so", good.substr(0, 5000)), "is cut off"},
      {echo_plugin(scratch_, "a.so", "-DVERSION=2"),
       "was built for version 2 of <weir/sdk/plugin.h>, but this weir has version 1"},
      {echo_plugin(scratch_, "b.so", "-DENTRY=other"), "does not define weir_plugin_entry"},
      {echo_plugin(scratch_, "c.so", "-DTYPE=\"flower\""), "calls its type 'flower', which is built in"},
      {echo_plugin(scratch_, "d.so", "-DTYPE=0"), "leaves a member of weir_plugin_entry null"},
      {echo_plugin(scratch_, "e.so", "-DKEY=\"verdict\""), "has the key 'verdict'"},
      {compile_plugin(scratch_, "f.so", "int lost(void); int f(void) { return lost(); }"),
       "cannot be loaded: undefined symbol: lost"}};
  for (const auto& [file, reason] : cases) {
    EXPECT_THAT(refusal("  - {name: s, plugin: " + file + "}"),
                AllOf(HasSubstr("rules.yaml:4:23: the plug-in"), HasSubstr(reason)));
  }
  scratch_.write("twin.so", good);
  EXPECT_THAT(refusal("  - {name: s, plugin: echo.so}\n  - {name: t, plugin: twin.so}"),
              HasSubstr("echo.so\" of stage 's'"));
  EXPECT_THAT(refusal("  - {name: s, type: bpf, plugin: echo.so}"),
              HasSubstr("expected 'echo', the type of the plug-in"));
  EXPECT_THAT(
      refusal(
          "  - {name: s, plugin: echo.so, rules: [{k: 1, verdict: tx}, {k: 2, verdict: tx}, {verdict: tx}]}"),
      HasSubstr("could not build the stage"));
}

}  // namespace
}  // namespace weir::test
