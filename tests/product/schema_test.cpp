// Keeps packaging/weir.schema.json in step with what weir reads.
#include <gmock/gmock.h>
#include <simdjson.h>

#include <set>
#include <sstream>
#include <utility>

#include "tests/support/paths.h"
#include "tests/support/process.h"

namespace weir::test {
namespace {

using Words = std::set<std::string>;

std::string schema_file() { return source_path("packaging/weir.schema.json"); }
std::string with_port(const std::string& rest) { return "ports: [{name: wan, iface: eth0}]\n" + rest + "\n"; }
std::string with_rule(const std::string& rule, const std::string& type = "flower") {
  return with_port("stages: [{name: s, type: " + type + ", rules: [{" + rule + "}]}]");
}
std::string with_action(const std::string& action) {
  return with_rule("verdict: tx, actions: [" + action + "]");
}

Outcome weir_check(const std::string& rules) {
  return run({build_path("bin/weir"), "check", "/dev/stdin"}, rules);
}

// What weir offers in place of the word that it does not know.
Words offered_by_weir(const std::string& rules) {
  const std::string message = weir_check(rules).err;
  const std::string lead = "expected one of: ";
  if (message.find(lead) == std::string::npos) return {message};
  const size_t start = message.find(lead) + lead.size();
  std::istringstream list(message.substr(start, message.find('\n', start) - start));
  Words words;
  for (std::string word; std::getline(list >> std::ws, word, ',');) words.insert(word);
  return words;
}

// The keys or the values that the schema allows at these places.
Words offered_by_schema(const std::string& places) {
  simdjson::dom::parser parser;
  const simdjson::dom::element schema = parser.load(schema_file());
  Words words;
  std::istringstream list(places);
  for (std::string place; list >> place;) {
    const std::string pointer = place == "/" ? "" : place[0] == '/' ? place : "/definitions/" + place;
    simdjson::dom::object keys;
    if (schema.at_pointer(pointer + "/properties").get(keys) == simdjson::SUCCESS) {
      for (const simdjson::dom::key_value_pair member : keys) words.emplace(member.key);
    } else {
      const simdjson::dom::array values = schema.at_pointer(pointer + "/enum");
      for (const simdjson::dom::element value : values) words.emplace(value.get_string().value());
    }
  }
  return words;
}

TEST(Schema, HasTheKeysAndWordsThatWeirHas) {
  // Each file has the unknown word qqqqqq at that place.
  const std::pair<std::string, std::string> places[] = {
      {"/", with_port("qqqqqq: 1")},
      {"/properties/idle", with_port("idle: qqqqqq")},
      {"/properties/flow_cache/anyOf/0", with_port("flow_cache: qqqqqq")},
      {"/properties/on_exit", with_port("on_exit: qqqqqq")},
      {"port", "ports: [{qqqqqq: 1}]"},
      {"port/properties/mode", "ports: [{name: a, iface: a, mode: qqqqqq}]"},
      {"set", with_port("sets: {a: {qqqqqq: 1}}")},
      {"set/properties/format", with_port("sets: {a: {format: qqqqqq}}")},
      {"health/properties/type",
       with_port("services: {a: {encap: mac, backends: [], health: {type: qqqqqq}}}")},
      {"control", with_port("control: {qqqqqq: 1}")},
      {"/properties/challenge", with_port("challenge: {qqqqqq: 1}")},
      {"/properties/drops/anyOf/1", with_port("drops: {qqqqqq: 1}")},
      {"/properties/export/properties/sflow", with_port("export: {sflow: {qqqqqq: 1}}")},
      {"conntrack", with_port("conntrack: {qqqqqq: 1}")},
      {"conntrack/properties/commit", with_port("conntrack: {commit: qqqqqq}")},
      {"timeouts", with_port("conntrack: {timeouts: {qqqqqq: 1}}")},
      {"detector", with_port("detect: [{qqqqqq: 1}]")},
      {"detector/properties/above", with_port("detect: [{name: a, protect: 192.0.2.1, above: {qqqqqq: 1}}]")},
      {"snat", with_action("{snat: {qqqqqq: 1}}")},
      {"dnat", with_action("{dnat: {qqqqqq: 1}}")},
      {"balancer", with_port("balancer: {qqqqqq: 1}")},
      {"service", with_port("services: {a: {qqqqqq: 1}}")},
      {"service/properties/encap", with_port("services: {a: {encap: qqqqqq}}")},
      {"backend", with_port("services: {a: {source: 192.0.2.1, backends: [{qqqqqq: 1}]}}")},
      {"health", with_port("services: {a: {source: 192.0.2.1, backends: [192.0.2.2], health: {qqqqqq: 1}}}")},
      {"stage", with_port("stages: [{qqqqqq: 1}]")},
      {"stage/properties/mode", with_port("stages: [{name: s, mode: qqqqqq}]")},
      {"stage_type", with_rule("", "qqqqqq")},
      {"flower_rule", with_rule("qqqqqq: 1")},
      {"match", with_rule("verdict: tx, match: {qqqqqq: 1}")},
      {"u32_rule", with_rule("qqqqqq: 1", "u32")},
      {"u32_key", with_rule("verdict: tx, match: {qqqqqq: 1}", "u32")},
      {"u32_from", with_rule("verdict: tx, match: {at: 0, value: 0, from: qqqqqq}", "u32")},
      {"u32_hashkey", with_rule("link: t, hashkey: {qqqqqq: 1}", "u32")},
      {"u32_offset", with_rule("link: t, offset: {qqqqqq: 1}", "u32")},
      {"bpf_rule", with_rule("qqqqqq: 1", "bpf")},
      {"final_verdict/anyOf/0 final_verdict/anyOf/2 verdict/anyOf/1 verdict/anyOf/2",
       with_rule("verdict: qqqqqq")},
      {"one_of", with_rule("verdict: {forward: {qqqqqq: 1}}")},
      {"bare_action action_with_argument", with_action("qqqqqq")},
      {"action_with_argument/properties/pop_tunnel", with_action("{pop_tunnel: qqqqqq}")},
      {"police/properties/per", with_action("{police: {pps: 1, per: qqqqqq}}")},
      {"set_fields", with_action("{set: {qqqqqq: 1}}")},
      {"push_vxlan", with_action("{push_geneve: {qqqqqq: 1}}")},
  };
  for (const auto& [place, rules] : places)
    EXPECT_EQ(offered_by_schema(place), offered_by_weir(rules)) << place;
  for (const std::string action : {"challenge_syn", "police", "push_vlan", "push_mpls", "push_vxlan",
                                   "push_gre", "push_gue", "push_ipip"}) {
    EXPECT_EQ(offered_by_schema(action), offered_by_weir(with_action("{" + action + ": {qqqqqq: 1}}")))
        << action;
  }
}

// The complaints of Debian's validator about each file; empty for one that is valid.
std::vector<std::string> complaints_about(const std::vector<std::string>& files) {
  const ScratchDirectory scratch;
  std::string stream;
  for (const std::string& file : files) stream += "---\n" + file + "\n";
  const Outcome converted = run({"yq", "-c", "."}, stream);
  EXPECT_EQ(converted.err, "");

  std::vector<std::string> command = {"/usr/bin/jsonschema", "-F",
                                      "{file_name}: {error.json_path}: {error.message}\n"};
  std::istringstream lines(converted.out);
  size_t count = 0;
  for (std::string json; std::getline(lines, json); ++count)
    command.insert(command.end(), {"-i", scratch.write(std::to_string(count), json)});
  EXPECT_EQ(count, files.size());
  command.push_back(schema_file());
  const std::string all = run(command).err;
  EXPECT_THAT(
      all, testing::Not(testing::AnyOf(testing::HasSubstr("Traceback"), testing::HasSubstr(schema_file()))));

  std::vector<std::string> complaints(files.size());
  for (size_t i = 0; i < files.size(); ++i) {
    const size_t at = all.find(scratch.path(std::to_string(i)) + ": ");
    if (at != std::string::npos) complaints[i] = all.substr(at, all.find('\n', at) - at);
  }
  return complaints;
}

// A block of the manual is a whole file, some of its keys, or a list of flower rules and filters.
void add_examples_of(const std::filesystem::path& page, std::vector<std::string>& files) {
  const std::string text = read_file(page);
  const std::string fence = "```yaml\n";
  for (size_t at = text.find(fence); at != std::string::npos; at = text.find(fence, at)) {
    at += fence.size();
    std::string block = text.substr(at, text.find("```", at) - at);
    if (block.starts_with("- ")) {
      std::istringstream lines(std::exchange(block, "stages:\n"));
      for (std::string line; std::getline(lines, line);) {
        const bool is_filter = line.find(" filter: ") != std::string::npos;
        if (line.starts_with("- "))
          block += is_filter ? "- name: s\n  type: bpf\n  rules:\n" : "- name: s\n  rules:\n";
        block += "  " + line + "\n";
      }
    }
    files.push_back(("\n" + block).find("\nports:") == std::string::npos ? with_port(block) : block);
  }
}

class Validator : public testing::Test {
  void SetUp() override {
    if (!is_installed("yq") || !is_installed("/usr/bin/jsonschema"))
      GTEST_SKIP() << "needs the packages yq and python3-jsonschema";
  }
};

TEST_F(Validator, AcceptsEveryExample) {
  std::vector<std::string> files;
  add_examples_of(source_path("README.md"), files);
  for (const char* folder : {"config", "docs", "examples"}) {
    for (const auto& entry : std::filesystem::recursive_directory_iterator(source_path(folder))) {
      if (entry.path().extension() == ".yaml") files.push_back(read_file(entry));
      if (entry.path().extension() == ".md") add_examples_of(entry, files);
    }
  }
  files.push_back(read_file(source_path("tests/fuzz/seeds/rules/stages")));
  EXPECT_GT(files.size(), 20);
  const std::vector<std::string> complaints = complaints_about(files);
  for (size_t i = 0; i < files.size(); ++i) EXPECT_EQ(complaints[i], "") << files[i];
}

TEST_F(Validator, RefusesWhatWeirRefuses) {
  const std::vector<std::string> files = {
      "version: 1",
      "ports: [{name: a, iface: a, device: b}]",
      "ports: [{name: a, iface: a, queues: 4}]",
      with_port("version: 2"),
      with_port("stage: []"),
      with_port("default: next"),
      with_port("host: [ssh]"),
      with_port("sets: {a: {file: a, addresses: []}}"),
      with_rule("match: {dst_port: 22}"),
      with_rule("match: {dport: 22}, verdict: drop"),
      with_rule("match: {dst_port: }, verdict: drop"),
      with_rule("match: {dst_port: {set: a}}, verdict: drop"),
      with_rule("priority: 16777216, verdict: drop"),
      with_rule("verdict: forward"),
      with_rule("filter: tcp, verdict: drop"),
      with_rule("verdict: drop", "bpf"),
      with_rule("verdict: drop", "u64"),
      with_rule("match: {at: 0, size: 3, value: 0}, verdict: drop", "u32"),
      with_action("push_vlan"),
      with_action("{police: {pps: 1, bps: 1k}}"),
      with_action("{push_vxlan: {src_ip: 192.0.2.1, dst_ip: 192.0.2.2}}"),
  };
  const std::vector<std::string> complaints = complaints_about(files);
  for (size_t i = 0; i < files.size(); ++i) {
    EXPECT_NE(complaints[i], "") << files[i];
    EXPECT_EQ(weir_check(files[i]).status, 2) << files[i];
  }
}

}  // namespace
}  // namespace weir::test
