// eBPF as clang compiles it.
#include <fmt/core.h>
#include <gmock/gmock.h>
#include <sys/stat.h>

#include "tests/cls/bpf/stage_rig.h"
#include "tests/support/compilers.h"
#include "tests/support/frames.h"
#include "tests/support/paths.h"
#include "weir/cls/bpf/bpf.h"
#include "weir/cls/bpf/source.h"
#include "weir/cls/rule_map.h"
#include "weir/sdk/packet.h"

namespace weir::test {
namespace {

using testing::HasSubstr;
using Finding = StageRig::Finding;

Bytes dns_query(const std::vector<std::string>& labels, const char* flags = "0100") {
  Bytes query = from_hex(fmt::format("1234{}0001000000000000", flags));
  for (const std::string& label : labels) query += static_cast<char>(label.size()) + label;
  return query + from_hex("0000010001");
}

class BpfObject : public testing::Test {
 protected:
  // Each returns the rule's key.
  std::string build(const std::string& source, const std::vector<std::string>& flags = {}) {
    return "object: " + compile_bpf(scratch_, fmt::format("{}.o", ++built_), source, flags);
  }
  std::string program(const std::string& body, const std::string& before = "") {
    return build(
        fmt::format("#include <weir/sdk/bpf.h>\n{}\nWEIR_PROGRAM int f(const struct weir_packet* p) {{ {} }}",
                    before, body));
  }
  std::string example(const std::string& name, const std::vector<std::string>& flags = {}) {
    return build(read_file(source_path("examples/bpf/" + name)), flags);
  }

  ScratchDirectory scratch_;
  unsigned built_ = 0;
};

TEST_F(BpfObject, DnsExampleMatchesNamesAndThoseBelowThem) {
  for (const char* flag : {"-mcpu=v1", "-mcpu=v2", "-mcpu=v3", "-g", "-O1"}) {
    SCOPED_TRACE(flag);
    StageRig rig(bpf_match(example("dns_names.c", {flag}) + ", maps: {blocked: [ads.example, test]}"));
    const auto matches = [&](const Bytes& query, uint16_t port = 53) {
      const Finding finding =
          rig.classify(ethernet(ipv6(extension(0, udp(999, port, query))), {.vlans = {5}}));
      EXPECT_EQ(finding.verdict, std::nullopt);
      return finding.rule == 0;
    };
    const std::string label(63, 'x');
    EXPECT_TRUE(matches(dns_query({"ads", "example"})));
    EXPECT_TRUE(matches(dns_query({"www", "ADS", "eXample"})));
    EXPECT_TRUE(matches(dns_query({label, label, label, label.substr(7), "test"})));
    EXPECT_FALSE(matches(dns_query({label, label, label, label, label, "test"})));
    EXPECT_FALSE(matches(dns_query({"bads", "example"})));
    EXPECT_FALSE(matches(dns_query({"ads", "example", "org"})));
    EXPECT_FALSE(matches(dns_query({"ads", "example"}), 54));
    EXPECT_FALSE(matches(dns_query({"ads", "example"}, "8100")));
    for (size_t size = 0; size <= 24; ++size)
      EXPECT_FALSE(matches(dns_query({"ads", "example"}).substr(0, size)));
    EXPECT_EQ(rig.stage().maps(0)[0]->get("ads.example"), "2");
  }
}

TEST_F(BpfObject, SynExampleGivesItsOwnVerdict) {
  StageRig rig(bpf_match(example("syn_check.c")));
  const auto judge = [&](const char* options, uint16_t flags = 0x02) {
    Layer segment = tcp(1, 80, flags, from_hex(options));
    segment.bytes[12] = static_cast<char>(segment.bytes.size() / 4 << 4);
    return rig.classify(ethernet(ipv4(segment)));
  };
  EXPECT_EQ(judge("01010402020405b4"), Finding{});
  EXPECT_EQ(judge("", 0x10), Finding{});
  for (const char* options : {"", "02040030", "01010800", "0101080a"})
    EXPECT_EQ(judge(options), (Finding{0, Verdict::Drop})) << options;
  std::string counts;
  rig.stage().maps(0)[0]->for_each([&](const std::string&, const std::string& count) { counts += count; });
  EXPECT_EQ(counts, "1112");
}

TEST_F(BpfObject, ExamplesNeverFault) {
  const Frames frames = generated_frames(1, 2000, 100);
  for (const char* name : {"dns_names.c", "syn_check.c"}) {
    for (const Finding& finding : StageRig(bpf_match(example(name))).classify(frames))
      ASSERT_NE(finding.verdict, Verdict::Aborted);
  }
}

TEST_F(BpfObject, SeesMetadataAndConstants) {
  const StageRig rig(
      bpf_match(program("return p->ip_version == 4 && p->ip_proto == 17 && p->src_port == 7 && p->network == "
                        "18 && p->transport == 38 &&"
                        "p->payload == 46 && p->length == 47 && p->wire_length == 47 && p->is_fragment && "
                        "p->data[p->payload] == kLetters[p->dst_port];",
                        "static const char kLetters[] = \"abc\";")));
  const auto send = [&](uint16_t port) {
    return rig.classify(ethernet(ipv4(udp(7, port, "c"), {.fragment = 0x2000}), {.vlans = {1}}));
  };
  EXPECT_EQ(send(2), Finding{0});
  EXPECT_EQ(send(1), Finding{});
  EXPECT_EQ(send(4), (Finding{0, Verdict::Aborted}));
}

TEST_F(BpfObject, ResultsAndFaults) {
  const StageRig rig(bpf_match(program(R"(
    volatile char local[8];
    weir_u32 key = 1;
    switch (p->dst_port) {
      case 10: return p->data[p->length];
      case 11: return p->data[-1];
      case 12: return weir_be32(p->data + p->length - 3);
      case 13: *(volatile weir_u8*)p->data = 0; return 0;
      case 14: *(volatile weir_u32*)&p->length = 9999; return 0;
      case 15: return *(int*)weir_map_lookup(&m, &key);
      case 16: local[p->src_port] = 1; return 0;
      case 17: return 1000 / p->is_fragment;
      case 18: for (;;) local[0] = 1;
      case 19: return weir_map_lookup(&m, p->data + p->length - 3) != 0;
      case 20: return weir_map_lookup(&m + 1, &key) != 0;
      case 21: return weir_map_update(&m, &key, &key, 3);
      case 22: __sync_fetch_and_add((weir_u32*)(((long)local | 3) - 2), 1); return 0;
      default: return p->dst_port;
    })",
                                       "WEIR_HASH_MAP(m, weir_u32, weir_u32, 1);")));
  const auto send = [&](uint16_t port) { return rig.classify(ethernet(ipv4(udp(600, port)))); };
  EXPECT_EQ(send(WEIR_NO_MATCH), Finding{});
  EXPECT_EQ(send(WEIR_MATCH), Finding{0});
  EXPECT_EQ(send(WEIR_DROP), (Finding{0, Verdict::Drop}));
  EXPECT_EQ(send(WEIR_PASS), (Finding{0, Verdict::Pass}));
  EXPECT_EQ(send(WEIR_TX), (Finding{0, Verdict::Tx}));
  for (uint16_t port = WEIR_ABORTED; port <= 22; ++port)
    EXPECT_EQ(send(port), (Finding{0, Verdict::Aborted})) << port;
}

TEST_F(BpfObject, UpdatesAndDeletes) {
  StageRig rig(bpf_match(program(
      R"(
    const void* source = p->data + p->network + 12;
    if (p->dst_port == 0) return weir_map_delete(&seen, source) == WEIR_DONE;
    const long status = weir_map_update(&seen, source, &p->dst_port, WEIR_IF_ABSENT);
    return status == WEIR_FULL ? WEIR_DROP : status == WEIR_EXISTS;)",
      "static WEIR_ARRAY_MAP(other, char, 1); static WEIR_HASH_MAP(seen, struct weir_ipv4, weir_u16, 1);")));
  const auto send = [&](const char* source, uint16_t port) {
    return rig.classify(ethernet(ipv4(udp(1, port), {.src = source})));
  };
  EXPECT_EQ(send("192.0.2.1", 5), Finding{});
  EXPECT_EQ(send("192.0.2.1", 6), Finding{0});
  EXPECT_EQ(send("192.0.2.2", 7), (Finding{0, Verdict::Drop}));
  EXPECT_EQ(send("192.0.2.1", 0), Finding{0});
  EXPECT_EQ(send("192.0.2.2", 8), Finding{});
  for (RuleMap* map : rig.stage().maps(0))
    EXPECT_TRUE(map->name() == "other" || map->get("192.0.2.2") == "8");
}

TEST_F(BpfObject, RunsOnceAndOnlyIfNoEarlierRuleWins) {
  const Bytes counting =
      bpf_match(program("weir_u32 zero = 0; __sync_fetch_and_add((weir_u64*)weir_map_lookup(&runs, &zero), "
                        "1); return p->dst_port == 2;",
                        "WEIR_ARRAY_MAP(runs, weir_u64, 1);"));
  StageRig rig;
  const RuleId one = rig.add(filter_match("dst port 1"), 10);
  const RuleId object = rig.add(counting, 20);
  const RuleId twin = rig.add(counting, 25);
  const RuleId rest = rig.add(filter_match("dst portrange 1-3"), 30);
  rig.commit();
  Frames frames;
  for (const uint16_t port : {1, 2, 3, 4}) frames.emplace_back(ethernet(ipv4(udp(9, port))));
  const std::vector<Finding> at_first = {{one}, {object}, {rest}, {}};
  EXPECT_EQ(rig.classify(frames), at_first);
  EXPECT_EQ(rig.stage().maps(object)[0]->get("0"), "3");
  EXPECT_EQ(rig.stage().maps(twin)[0]->get("0"), "2");

  rig.reorder(rest, 15);
  EXPECT_EQ(rig.classify(frames, rig.commit()), at_first);
  EXPECT_EQ(rig.classify(frames), (std::vector<Finding>{{one}, {rest}, {rest}, {}}));
  rig.reorder(twin, 5);
  rig.commit();
  EXPECT_EQ(rig.classify(frames), (std::vector<Finding>{{one}, {twin}, {rest}, {}}));
  rig.remove(twin);
  const RuleId first = rig.add(filter_match("dst port 4"), 1);
  rig.commit();
  EXPECT_EQ(rig.classify(frames), (std::vector<Finding>{{one}, {rest}, {rest}, {first}}));
}

TEST_F(BpfObject, PrintsWhatReadsBack) {
  const std::string object =
      program("return 0;", "WEIR_HASH_MAP(a, char[9], struct weir_ipv6, 4); WEIR_ARRAY_MAP(b, short, 4);");
  for (const char* more : {"", ", program: f", ", maps: {b: {3: 'hex:0102'}, a: {'x: y': '::1', '': '::'}}",
                           ", maps: {b: [1]}"}) {
    const Bytes match = bpf_match(object + more);
    EXPECT_EQ(bpf_match(bpf_type().print(match)), match) << bpf_type().print(match);
  }
}

TEST_F(BpfObject, SaysWhyItIsRefused) {
  ASSERT_EQ(::mkfifo(scratch_.path("pipe").c_str(), 0600), 0);
  const std::string two = program(
      "return 0;", "WEIR_HASH_MAP(m, weir_u8, weir_u8, 2); WEIR_PROGRAM int g(void* p) { return 1; }");
  const std::pair<std::string, const char*> cases[] = {
      {"object: " + scratch_.path("absent.o"), "absent.o\" cannot be read: No such file"},
      {"object: " + scratch_.path("pipe"), "is not a regular file"},
      {"object: " + scratch_.write("text.c", "int f;"), "is not an eBPF object"},
      {"object: " + scratch_.write("empty.o", ""), "is not an eBPF object"},
      {build("int f(void) { return 0; }"), "must include <weir/sdk/bpf.h>"},
      {build("int v __attribute__((section(\"weir.version\"))) = 2;"), "built for version 2"},
      {build("#include <weir/sdk/bpf.h>"), "has no program; put WEIR_PROGRAM"},
      {program("return ++count;", "int count;"), "uses 'count', which is neither a map nor a constant"},
      {program("return g(p->length);", "__attribute__((noinline)) int g(int a) { return a * a; }"),
       "put WEIR_INLINE"},
      {program("return __builtin_memcmp(p, \"abcdefgh\", p->length);"), "calls 'memcmp'"},
      {program("return *kNames[p->queue];", "static const char* const kNames[] = {\"a\", \"b\"};"),
       "holds pointers"},
      {program("return 0;", "WEIR_HASH_MAP(m, char[257], int, 1);"),
       "'m', whose keys are not of 1 to 256 bytes"},
      {program("return 0;", "WEIR_HASH_MAP(m, int, int, 4000000000);"), "the limit is 256 MiB"},
      {two, "has several programs, so the rule needs `program`"},
      {two + ", program: other", "has no program 'other'"},
      {two + ", program: g, maps: {n: [1]}", "has no map 'n'"},
      {two + ", program: g, maps: {m: [256]}", "expected a number of 8 bits"},
      {two + ", program: g, maps: {m: [1, 0x1]}", "is repeated"},
      {two + ", program: g, maps: {m: [1, 2, 3]}", "room for only 2"}};
  for (const auto& [keys, reason] : cases) EXPECT_THAT(refusal_of(keys), HasSubstr(reason));
  EXPECT_EQ(StageRig(bpf_match(two + ", program: g")).classify(ethernet(arp(1))), Finding{0});
  EXPECT_EQ(StageRig(bpf_match(two + ", program: f")).classify(ethernet(arp(1))), Finding{});
}

TEST_F(BpfObject, DamagedFilesAreRefusedOrRunHarmlessly) {
  std::string text = read_file(source_path("examples/bpf/dns_names.c"));
  const Bytes match = bpf_match(build(text.replace(text.find("65536"), 5, "16")));
  bpf::Source source = bpf::Source::decode(match);
  const Bytes whole(source.code);
  const Frames frames = {Frame(ethernet(ipv4(udp(1, 53, dns_query({"a", "bc"}))))), Frame(ethernet(arp(1)))};
  const std::string before = frames[0].hex();
  Dice dice(1);
  unsigned refused = 0;
  unsigned faulted = 0;
  for (unsigned round = 0; round < 1500; ++round) {
    Bytes damaged = round % 10 == 0 ? whole.substr(0, 1 + dice.below(whole.size() - 1)) : whole;
    for (unsigned flips = 1 + dice.below(4); flips > 0; --flips)
      damaged[dice.below(damaged.size())] ^= static_cast<char>(dice.pick({1U << dice.below(8), dice.any()}));
    source.code = damaged;
    Bytes encoded;
    source.encode(encoded);
    try {
      faulted += StageRig(encoded).classify(frames)[0].verdict == Verdict::Aborted ? 1 : 0;
    } catch (const InputError&) {
      ++refused;
    }
  }
  EXPECT_EQ(frames[0].hex(), before);
  EXPECT_GT(refused, 300U);
  EXPECT_GT(faulted, 10U);
}

}  // namespace
}  // namespace weir::test
