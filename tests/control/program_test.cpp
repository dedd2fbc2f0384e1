// eBPF objects and plug-ins in a running daemon.
#include "tests/control/daemon.h"
#include "tests/support/compilers.h"

namespace weir::test {
namespace {

// Matches the ports in its map, and counts their packets there.
constexpr const char* kPortsProgram = R"(
#include <weir/sdk/bpf.h>
WEIR_HASH_MAP(ports, weir_u16, weir_u64, 2);
WEIR_PROGRAM int f(const struct weir_packet* packet) {
  if (packet->dst_port == FORGETS) weir_map_delete(&ports, &packet->src_port);
  weir_u64* hits = weir_map_lookup(&ports, &packet->dst_port);
  if (hits) __sync_fetch_and_add(hits, 1);
  return hits != 0;
})";

class DaemonWithObject : public testing::Test {
 protected:
  std::string build(const char* forgets) const {
    return compile_bpf(files_, "ports.o", kPortsProgram, {std::string("-DFORGETS=") + forgets});
  }
  std::string rules(const std::string& before = "") const {
    return with_ports("stages: [{name: s, type: bpf, rules: [" + before + "{name: r, object: " + object_ +
                      ", maps: {ports: [53]}, verdict: drop}]}]");
  }
  std::string entries() const { return daemon_.weirctl({"map", "list", "s", "r", "ports"}).out; }

  ScratchDirectory files_;
  std::string object_ = build("1");
  Daemon daemon_{rules()};
};

TEST_F(DaemonWithObject, WeirctlReadsAndWritesMaps) {
  EXPECT_EQ(daemon_.send_udp(80), Verdict::Pass);
  EXPECT_EQ(daemon_.weirctl({"map", "set", "s", "r", "ports", "80", "10"}).status, 0);
  EXPECT_EQ(daemon_.send_udp(80), Verdict::Drop);
  EXPECT_EQ(entries(), "53: 0\n80: 11\n");
  EXPECT_EQ(daemon_.weirctl({"map", "get", "s", "r", "ports", "80"}).out, "11\n");
  EXPECT_EQ(daemon_.weirctl({"map", "list", "s", "r", "--json"}).out,
            "{\"maps\":[{\"name\":\"ports\",\"kind\":\"hash\",\"entries\":2,\"capacity\":2}]}\n");
  EXPECT_THAT(daemon_.weirctl({"map", "list", "s", "r"}).out, HasSubstr("a number of 16 bits"));

  const std::pair<std::vector<std::string>, const char*> refused[] = {
      {{"map", "set", "s", "r", "ports", "81", "0"}, "is full, with 2 entries"},
      {{"map", "set", "s", "r", "ports", "70000", "0"}, "expected a number of 16 bits"},
      {{"map", "set", "s", "r", "ports", "80"}, "set STAGE RULE MAP KEY VALUE"},
      {{"map", "get", "s", "r", "ports", "81"}, "has no key '81'"},
      {{"map", "del", "s", "r", "ports", "81"}, "has no key '81'"},
      {{"map", "list", "s", "r", "port"}, "did you mean 'ports'"},
      {{"map", "list", "s", "q"}, "has no rule 'q'"},
      {{"map", "list", "t", "r"}, "there is no stage 't'"}};
  for (const auto& [words, reason] : refused) {
    const Outcome outcome = daemon_.weirctl(words);
    EXPECT_EQ(outcome.status, 2) << reason;
    EXPECT_THAT(outcome.err, HasSubstr(reason));
  }
  EXPECT_EQ(daemon_.weirctl({"map", "del", "s", "r", "ports", "81", "--if-exists"}).status, 0);
  EXPECT_EQ(daemon_.weirctl({"map", "del", "s", "r", "ports", "80"}).status, 0);
  EXPECT_EQ(daemon_.send_udp(80), Verdict::Pass);
  EXPECT_EQ(daemon_.weirctl({"map", "list", "s", "r", "ports", "--json"}).out,
            "{\"entries\":[{\"key\":\"53\",\"value\":\"0\"}]}\n");
}

TEST_F(DaemonWithObject, ExplainLeavesMapsAlone) {
  EXPECT_THAT(daemon_.weirctl({"explain", "ip_proto=udp", "dst_port=53"}).out,
              testing::EndsWith("\nverdict: drop\n"));
  EXPECT_EQ(daemon_.weirctl({"explain", "ip_proto=udp", "src_port=53", "dst_port=1"}).status, 0);
  EXPECT_EQ(entries(), "53: 0\n");
}

TEST_F(DaemonWithObject, OnlyAChangedFileStartsAfresh) {
  EXPECT_EQ(daemon_.send_udp(53), Verdict::Drop);
  daemon_.apply(rules("{filter: tcp, verdict: drop}, "));
  daemon_.apply(daemon_.ask("rules"));
  EXPECT_EQ(entries(), "53: 1\n");
  EXPECT_EQ(daemon_.rule_packets()["s/r"], 1U);

  files_.write("ports.o", read_file(object_).substr(0, 300));
  EXPECT_THAT(failure_of([&] { daemon_.apply(rules()); }), HasSubstr("ports.o\" is damaged"));
  EXPECT_THAT(failure_of([&] { daemon_.apply(rules("{filter: tcp or, verdict: drop}, ")); }),
              HasSubstr("does not compile"));
  EXPECT_EQ(daemon_.send_udp(53), Verdict::Drop);
  EXPECT_EQ(entries(), "53: 2\n");

  build("2");
  daemon_.apply(rules());
  EXPECT_EQ(entries(), "53: 0\n");
  EXPECT_EQ(daemon_.rule_packets()["s/r"], 0U);
}

TEST_F(DaemonWithObject, WorkersRunWhileRulesChange) {
  std::atomic<unsigned> wrong = 0;
  std::atomic<unsigned> sent = 0;
  std::jthread traffic([&](const std::stop_token& stop) {
    for (Worker worker(daemon_.policy(), 1); !stop.stop_requested(); ++sent) {
      wrong += process_udp(worker, 53) != Verdict::Drop || process_udp(worker, 54) != Verdict::Pass ? 1 : 0;
    }
  });
  ASSERT_TRUE(eventually([&] { return sent > 0; }));
  for (unsigned i = 0; i < 200; ++i) {
    const std::string priority = ", priority: " + std::to_string(i % 2 == 0 ? 5 : 2000);
    daemon_.put("s", "{name: a, filter: 'udp dst port 53 and ip[" + std::to_string(i % 20) +
                         "] != 7', verdict: drop" + priority + "}");
    daemon_.put("s", "{name: b, object: " + object_ + ", maps: {ports: [" + std::to_string(100 + i / 2) +
                         "]}, verdict: tx" + priority + "}");
  }
  EXPECT_EQ(wrong, 0U);
}

constexpr const char* kPortPlugin = R"(
#include <weir/sdk/plugin.h>
static const char* const keys[] = {"note", 0};
static const char* check(const struct weir_value* rule, size_t* key) { return 0; }
static void* build(const struct weir_value* const* rules, size_t count) { return (void*)(count + 1); }
static void destroy(void* classifier) {}
static void classify(const void* classifier, const struct weir_packet* packets, size_t count, struct weir_finding* findings) {
  for (size_t i = 0; i < count; ++i) findings[i].result = (size_t)classifier > 1 && packets[i].dst_port == PORT;
}
const struct weir_plugin weir_plugin_entry = {WEIR_PLUGIN_VERSION, "port", keys, check, build, classify, destroy};
)";

TEST(DaemonWithPlugin, PrintsAndReloads) {
  const ScratchDirectory files;
  const std::string file = compile_plugin(files, "port.so", kPortPlugin, {"-DPORT=53"});
  const std::string rules = with_ports("stages: [{name: s, plugin: " + file +
                                       ", rules: [{name: r, note: 'a, \"b\"', verdict: drop}]}]");
  Daemon daemon(rules);
  EXPECT_EQ(daemon.send_udp(53), Verdict::Drop);
  EXPECT_THAT(daemon.ask("rules"), HasSubstr("type: port\n    plugin: \"" + file + "\"\n"));
  daemon.apply(daemon.ask("rules"));
  EXPECT_EQ(daemon.rule_packets()["s/r"], 1U);
  EXPECT_THAT(daemon.weirctl({"explain", "ip_proto=udp", "dst_port=53"}).out,
              HasSubstr(R"(note: "a, \"b\"")"));

  files.write("port.so", "");  // in place, as cp does
  EXPECT_THAT(failure_of([&] { daemon.apply(rules); }), HasSubstr("is not a shared object"));
  EXPECT_EQ(daemon.send_udp(53), Verdict::Drop);

  compile_plugin(files, "port.so", kPortPlugin, {"-DPORT=54"});
  daemon.apply(rules);
  EXPECT_EQ(daemon.send_udp(53), Verdict::Pass);
  EXPECT_EQ(daemon.send_udp(54), Verdict::Drop);
  daemon.put("s", "{name: first, verdict: tx}");
  EXPECT_EQ(daemon.send_udp(54), Verdict::Tx);
}

}  // namespace
}  // namespace weir::test
