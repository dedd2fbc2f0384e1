#include <fmt/core.h>
#include <gmock/gmock.h>
#include <pcap/pcap.h>

#include "tests/cls/bpf/stage_rig.h"
#include "tests/support/frames.h"
#include "weir/cls/bpf/bpf.h"
#include "weir/cls/bpf/classic_runner.h"
#include "weir/cls/bpf/filter.h"

namespace weir::test {
namespace {

using testing::HasSubstr;

TEST(BpfText, RefusesBadRules) {
  const std::pair<std::string, const char*> cases[] = {
      {"", "exactly one of"},
      {"filter: ip, bytecode: '1,6 0 0 1'", "exactly one of"},
      {"filter: ip, from: network", "goes only with `bytecode`"},
      {"filter: ip, maps: {}", "goes only with `object`"},
      {"filter: [ip]", "expected a single value"},
      {"filter: ' '", "is empty"},
      {"filter: \"ip\\0 and tcp\"", "not text"},
      {"filter: tcp and", "syntax error"},
      {"filter: port 70000", "illegal port number"},
      {"filter: tcp and udp", "rejects all packets"},
      {"filter: inbound", "only the kernel knows"},
      {"filter: " + std::string(bpf::kMaxFilterBytes + 1, '('), "longer than 8192 bytes"},
      {"filter: " + std::string(bpf::kMaxFilterBytes, '('), "does not compile"},
      {"bytecode: '1,6 0 0 1', from: raw", "expected 'link'"},
      {"bytecode: '0'", "has 0 instructions"},
      {"bytecode: '99999,6 0 0 1'", "may have 1 to 16384"},
      {"bytecode: '2,6 0 0 1'", "has fewer"},
      {"bytecode: '1,6 0 0 1,6 0 0 0'", "has more"},
      {"bytecode: '1,6 0 0'", "ends before an operand"},
      {"bytecode: '1,6 256 0 1'", "found '256' for a jump offset"},
      {"bytecode: '(000) ret #1'", "tcpdump -ddd"},
      {"bytecode: '2,255 0 0 0,6 0 0 1'", "instruction 0 has an unknown opcode"},
      {"bytecode: '2,21 0 1 0,6 0 0 1'", "jumps out"},
      {"bytecode: '2,5 0 0 4294967294,6 0 0 1'", "jumps out"},
      {"bytecode: '1,0 0 0 1'", "does not return"},
      {"bytecode: '2,52 0 0 0,6 0 0 1'", "divides by zero"},
      {"bytecode: '2,100 0 0 32,6 0 0 1'", "shifts by more"},
      {"bytecode: '2,2 0 0 16,6 0 0 1'", "past M[15]"},
      {"bytecode: '4,21 1 0 0,2 0 0 3,96 0 0 3,22 0 0 0'", "instruction 2 may read M[3] before"}};
  for (const auto& [keys, reason] : cases)
    EXPECT_THAT(refusal_of(keys), HasSubstr(reason)) << keys.substr(0, 80);
}

TEST(BpfText, ReadsBytecodeInEachToolsForm) {
  const Bytes match = bpf_match("bytecode: '4,40 0 0 12,21 0 1 2054,6 0 0 4294967295,6 0 0 0'");
  EXPECT_EQ(bpf_match("bytecode: '4,40 0 0 12,21 0 1 2054,6 0 0 4294967295,6 0 0 0,'"), match);
  EXPECT_EQ(bpf_match(R"(bytecode: "4\n40 0 0 12\n21 0 1 2054\n6 0 0 4294967295\n6 0 0 0\n")"), match);
  EXPECT_EQ(StageRig(match).classify(ethernet(arp(1))).rule, 0U);
}

TEST(BpfText, PrintsWhatReadsBack) {
  for (const char* keys : {R"(filter: "ip proto \\tcp\nand tcp[13] & 2 != 0")", "bytecode: '1 6 0 0 1'",
                           "bytecode: '1,6 0 0 1', from: network"}) {
    EXPECT_EQ(bpf_match(bpf_type().print(bpf_match(keys))), bpf_match(keys)) << keys;
  }
}

TEST(BpfText, RefusesACutEncoding) {
  const Bytes match = filter_match("tcp port 80");
  for (size_t size = 0; size < match.size(); ++size)
    EXPECT_THROW(StageRig{match.substr(0, size)}, InputError);
}

TEST(BpfHostNames, AreFoundWhereverLibpcapWouldResolveThem) {
  const std::pair<const char*, const char*> cases[] = {{"host a.invalid", "a.invalid"},
                                                       {"src a", "a"},
                                                       {"net corp", "corp"},
                                                       {"gateway gw", "gw"},
                                                       {"ether host pc", "pc"},
                                                       {"host 192.0.2.1 or b", "b"},
                                                       {"host (192.0.2.1 or not b)", "b"},
                                                       {"host 192.0.2.1 and (port 1) or b", "b"},
                                                       {"port 1 and host b", "b"},
                                                       {"host \\tcp", "\\tcp"},
                                                       {"host 1.2.3.4.5", "1.2.3.4.5"},
                                                       {"host 1.2.3.", "1.2.3."},
                                                       {"host 0x", "0x"},
                                                       {"host 1-2", "1-2"},
                                                       {"host cafe:x", "cafe"},
                                                       {"host TCP", "TCP"},
                                                       {"host tcp.invalid", "tcp.invalid"},
                                                       {"host ip_a", "ip_a"}};
  for (const auto& [expression, name] : cases) EXPECT_EQ(bpf::find_host_name(expression), name) << expression;
  EXPECT_THAT(refusal_of("filter: host a.invalid"), HasSubstr("host names are not looked up"));
}

TEST(BpfHostNames, OtherNamesAndAddressesPass) {
  for (const char* expression :
       {"port ssh or http", "port (ssh or (not http))", "portrange 1-2", "ip proto ospf", "llc ui",
        "ether host 2:0:0:a:b:c", "ether src 02-00-00-0a-0b-0c", "host ::ffff:192.0.2.1", "net ::/0",
        "tcp[tcpflags:1]&(tcp-syn|tcp-ack)!=0", "ip[2:2]-20>0x1F"}) {
    EXPECT_EQ(bpf::find_host_name(expression), std::nullopt) << expression;
  }
}

// A word that is wrongly listed would reach the resolver.
TEST(BpfHostNames, LibpcapTakesNoKeywordForAName) {
  pcap_t* const handle = pcap_open_dead(DLT_EN10MB, 65535);
  const auto is_name = [&](std::string_view word) {
    bpf_program program{};
    if (pcap_compile(handle, &program, ("llc " + std::string(word)).c_str(), 0, 0) == 0)
      return pcap_freecode(&program), true;
    return std::string_view(pcap_geterr(handle)).find("unknown LLC type name") != std::string_view::npos;
  };
  EXPECT_TRUE(is_name("nokeyword"));
  for (const std::string_view word : bpf::filter_keywords()) {
    const bool is_llc_type = word == "rnr" || word == "rulenum";  // one keyword, which `llc` takes as well
    EXPECT_EQ(is_name(word), is_llc_type) << word;
  }
  for (const char* word :
       {"02000a0b0c0d", "0200.0a0b.0c0d", "2.0.a.b.c.d", "2-0-a-b-c-d", "0X1f.2", "a::", "::1.2.3.4"})
    EXPECT_FALSE(is_name(word)) << word;
  pcap_close(handle);
}

bool jit_accepts(const std::string& bytecode_or_filter, const Bytes& frame) {
  const bool is_bytecode = bytecode_or_filter.find(',') != std::string::npos;
  const bpf::ClassicRunner runner(is_bytecode ? bpf::parse_bytecode(bytecode_or_filter)
                                              : libpcap_compile(bytecode_or_filter));
  EXPECT_TRUE(runner.is_compiled()) << bytecode_or_filter;
  const Frame copy(frame);
  return runner.run(copy.bytes.data(), copy.wire_length, copy.wire_length) ==
         bpf::ClassicRunner::Result::Match;
}

TEST(BpfWorkaround, IndirectLoadsUseX) {
  EXPECT_TRUE(jit_accepts("tcp[13] == 2", ethernet(ipv4(tcp(1, 2, 0x02)))));
  EXPECT_FALSE(jit_accepts("tcp[13] == 2", ethernet(ipv4(tcp(1, 2, 0x10)))));
  EXPECT_TRUE(jit_accepts("tcp[0:4] == 0x10002", ethernet(ipv4(tcp(1, 2), {.options = "1234"}))));
}

TEST(BpfWorkaround, BitTestWithASmallConstant) {
  EXPECT_TRUE(jit_accepts("ether multicast", ethernet(arp(1), {.dst = 0xffffffffffff})));
  EXPECT_FALSE(jit_accepts("ether multicast", ethernet(arp(1))));
}

TEST(BpfWorkaround, ClassicCornersAreLibpcaps) {
  const Bytes frame = ethernet(arp(1));
  EXPECT_FALSE(jit_accepts("4,0 0 0 1,1 0 0 32,108 0 0 0,22 0 0 0", frame));  // 1 << 32
  EXPECT_FALSE(jit_accepts("3,1 0 0 4294967295,80 0 0 2,6 0 0 1", frame));    // an offset that wraps
  EXPECT_FALSE(jit_accepts("3,0 0 0 1,60 0 0 0,6 0 0 1", frame));             // 1 / 0
  EXPECT_TRUE(jit_accepts("2,6 0 0 1,6 0 0 0", frame));                       // dead code
  EXPECT_TRUE(jit_accepts("ether[69999] = 7", Bytes(69999, 0) + '\7'));       // more than an mbuf holds
}

TEST(BpfWorkaround, LibpcapRunsLoopsAndProgramsWithTooManyPaths) {
  std::string diamonds = "121";
  for (int i = 0; i < 40; ++i) diamonds += fmt::format(",48 0 0 {},69 1 0 1,7 0 0 0", i);
  EXPECT_FALSE(bpf::ClassicRunner(bpf::parse_bytecode(diamonds + ",6 0 0 1")).is_compiled());
  EXPECT_EQ(StageRig(bpf_match("bytecode: '" + diamonds + ",6 0 0 1'")).classify(ethernet(arp(1))).rule, 0U);
  EXPECT_FALSE(bpf::ClassicRunner(libpcap_compile("ip6 protochain 6")).is_compiled());
  EXPECT_EQ(StageRig(filter_match("ip6 protochain 6")).classify(ethernet(ipv6(extension(0, tcp(1, 2))))).rule,
            0U);
}

TEST(BpfWorkaround, CompiledProgramsAreCapped) {
  const size_t before = bpf::NativeCode::alive();
  {
    StageRig rig;
    const RuleId count = bpf::ClassicRunner::kMostCompiled + 100;
    for (RuleId id = 0; id < count; ++id)
      rig.add(filter_match(fmt::format("ether[2:4] = {} and len > 9", id)), id);
    rig.commit();
    EXPECT_EQ(bpf::NativeCode::alive(), bpf::ClassicRunner::kMostCompiled);
    for (const RuleId id : {0U, count - 1}) EXPECT_EQ(rig.classify(ethernet(arp(1), {.dst = id})).rule, id);
  }
  EXPECT_EQ(bpf::NativeCode::alive(), before);
}

TEST(BpfClassic, AnEndlessLoopAbortsAtItsRulesPlace) {
  StageRig rig;
  const RuleId early = rig.add(filter_match("udp port 1"), 1);
  const RuleId looping =
      rig.add(bpf_match("bytecode: '4,40 0 0 12,21 0 1 2048,5 0 0 4294967293,6 0 0 0'"), 2);
  const RuleId late = rig.add(filter_match("udp or arp"), 3);
  rig.commit();
  EXPECT_EQ(rig.classify(ethernet(ipv4(udp(1, 1)))), (StageRig::Finding{early}));
  EXPECT_EQ(rig.classify(ethernet(ipv4(udp(2, 2)))), (StageRig::Finding{looping, Verdict::Aborted}));
  EXPECT_EQ(rig.classify(ethernet(arp(1))), (StageRig::Finding{late}));
}

TEST(BpfClassic, BytecodeForIptablesStartsAtTheNetworkHeader) {
  // ip[9] = 17 and udp[2:2] = 53 and len = 28
  const StageRig rig(
      bpf_match("from: network, bytecode: '9,48 0 0 9,21 0 6 17,177 0 0 0,72 0 0 2,21 0 3 53,"
                "128 0 0 0,21 0 1 28,6 0 0 1,6 0 0 0'"));
  EXPECT_EQ(rig.classify(ethernet(ipv4(udp(1, 53)))).rule, 0U);
  EXPECT_EQ(rig.classify(ethernet(ipv4(udp(1, 53)), {.vlans = {7}})).rule, 0U);
  EXPECT_EQ(rig.classify(ethernet(ipv4(udp(1, 54)))).rule, kNoRule);
  EXPECT_EQ(rig.classify(ethernet({0x88b5, ipv4(udp(1, 53)).bytes})).rule, kNoRule);
}

TEST(BpfClassic, WindowsAreTakenOverWithoutDisturbingOldVersions) {
  StageRig rig;
  RuleId previous = kNoRule;
  const auto marked = [](unsigned at) { return Frames{Frame(Bytes(at, 0) + '\7')}; };
  for (unsigned at = 20; at < 200; at += 4) {
    if (previous != kNoRule) rig.remove(previous);
    const RuleId id = rig.add(filter_match(fmt::format("ether[{}] = 7", at)), at);
    const Classifier* const old = rig.commit();
    EXPECT_EQ(rig.classify(marked(at))[0].rule, id);
    EXPECT_TRUE(old == nullptr || rig.classify(marked(at - 4), old)[0].rule == previous);
    previous = id;
  }
}

}  // namespace
}  // namespace weir::test
