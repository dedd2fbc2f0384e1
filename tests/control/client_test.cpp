// The client library by itself, and the bytes of protocol version 1, which must never change.
#include <algorithm>
#include <random>

#include "tests/control/daemon.h"
#include "tests/support/frames.h"
#include "tests/support/paths.h"
#include "weir/base/duration.h"
#include "weir/config/yaml.h"
#include "weir/packet/match_text.h"

namespace weir::test {
namespace {

Bytes spaced_hex(std::string text) {
  std::erase(text, ' ');
  return from_hex(text);
}

// clang-format off
Bytes golden_batch() {
  return spaced_hex(
      "57 01 01 01 a8000000"                                   // version 1, a batch, more frames follow
      "20 040000 65646765"                                     // stage edge
      "21 020000 00 00"                                        // treatment 0: drop
      "01 110000 64000000 00000000 01 61 0a0011 0f000007"      // add a: udp, port 7
      "22 080000 60ea000000000000"                             // ttl 60 s
      "21 0d0000 03 03 6c616e 737761705f6d6163"                // treatment 1: forward to lan, swap_mac
      "03 140000 05000000 01000000 01 62 0801c0000200ffffff00" // put b: priority 5, from 192.0.2.0/24
      "22 080000 0000000000000000"                             // no ttl
      "02 0c0000 64000000 00000000 03 776562"                  // replace web: every packet
      "04 030000 646e73"                                       // delete dns
      "20 050000 696e6e6572"                                   // stage inner
      "05 010000 78"                                           // delete x if it exists
      "23 010000 2f"                                           // directory /
      "06 160000 7b6e616d653a20632c766572646963743a2074787d20" // add "{name: c,verdict: tx} "
  );
}
// clang-format on

TEST(WireVersion1, IsWhatTheClientWrites) {
  client::Batch batch;
  add_drop(batch, "a", 7);
  batch.put("edge", {.name = "b",
                     .match = client::Match().prefix(Field::SrcIp, "192.0.2.0/24").bytes(),
                     .verdict = client::Verdict::Forward,
                     .target = "lan",
                     .actions = "swap_mac",
                     .priority = 5,
                     .ttl = 60s});
  batch.replace("edge", client::Rule{.name = "web"});
  batch.remove("edge", "dns");
  batch.remove_if_exists("inner", "x");
  batch.add("inner", client::TextRule{"{name: c,verdict: tx} ", "/"});
  EXPECT_EQ(batch.bytes(), golden_batch());
}

TEST(WireVersion1, IsWhatTheDaemonReadsAndAnswers) {
  Daemon daemon;
  const uint64_t version = std::stoull(daemon.status("policy_version")) + 1;
  const Bytes version_bytes(reinterpret_cast<const char*>(&version), sizeof version);
  const RawClient client(daemon.socket());
  client.send(golden_batch() + commit_frame());
  client.send(spaced_hex("57 01 01 02 0d000000  20 040000 65646765  04 010000 7a"));  // a dry run: delete z
  client.send(spaced_hex("57 01 02 00 19000000  40 050000 72756c6573  41 0c0000 06 666f726d6174") + "xtext");
  client.finish_sending();
  EXPECT_EQ(client.read_to_end(),
            spaced_hex("57 01 03 00 0d000000  60 090000 00") + version_bytes +  //
                spaced_hex("57 01 03 00 67000000  61 280000 00000000 00000000 00000000") +
                "stage 'edge' has no rule 'z'" + spaced_hex("60 370000 02") + version_bytes +
                "the batch was refused, and nothing was changed" +  //
                spaced_hex("57 01 03 00 35000000  60 310000 02") + version_bytes +
                "format is 'xtext'; expected text or json");
  const std::string rules = daemon.ask("rules");
  EXPECT_THAT(rules, HasSubstr("{name: b, priority: 5, match: {src_ip: 192.0.2.0/24}, actions: [swap_mac], "
                               "verdict: {forward: lan}, until: "));
  EXPECT_THAT(rules,
              HasSubstr("{name: a, priority: 100, match: {ip_proto: udp, dst_port: 7}, verdict: drop}"));
  // A replacement keeps its place, so `web` comes before `a`.
  EXPECT_THAT(daemon.rule_names(), ElementsAre("edge/b", "edge/web", "edge/a", "inner/c"));
}

TEST(Match, TakesFieldsInAnyOrder) {
  std::vector<std::function<void(client::Match&)>> steps = {
      [](auto& match) { match.in_port("wan"); },
      [](auto& match) { match.equals(Field::SrcMac, 0x020000000001); },
      [](auto& match) { match.prefix(Field::SrcIp, "2001:db8::/32").prefix(Field::SrcIp, "192.0.2.77/24"); },
      [](auto& match) { match.prefix(Field::DstIp, in_addr{htonl(0xc6336401)}); },
      [](auto& match) { match.equals(Field::IpProto, 6); },
      [](auto& match) { match.equals(Field::DstPort, 80).range(Field::DstPort, 1000, 2000); },
      [](auto& match) { match.masked(Field::TcpFlags, 0x02, 0x12); },
      [](auto& match) {
        match.equals(Field::IpFlags, 0).masked(Field::IpFlags, kFlagDontFragment, kFlagDontFragment);
      },
      [](auto& match) { match.range(Field::IpLen, 40, 99); }};
  const std::vector<std::string> ports = {"wan"};
  Bytes expected;
  parse_match(
      YamlDocument("{in_port: wan, src_mac: '02:00:00:00:00:01', src_ip: ['2001:db8::/32', 192.0.2.0/24], "
                   "dst_ip: 198.51.100.1, ip_proto: tcp, dst_port: [80, 1000-2000], tcp_flags: 0x02/0x12, "
                   "ip_flags: [nofrag/nofirstfrag, df], ip_len: 40-99}")
          .root(),
      ports, expected);
  std::mt19937 random(1);
  client::Match match;
  for (int round = 0; round < 100; ++round) {
    match.clear();
    for (const auto& step : steps) step(match);
    ASSERT_EQ(print_match(match.bytes()), print_match(expected));
    ASSERT_EQ(match.bytes(), expected);
    std::shuffle(steps.begin(), steps.end(), random);
  }
}

TEST(Match, WritesNumbersAsTheDaemonDoes) {
  std::mt19937_64 random(3);
  const auto bytes_or_error = [](const std::function<Bytes()>& make) {
    try {
      return make();
    } catch (const InputError& error) {
      return Bytes(error.what());
    }
  };
  for (int round = 0; round < 20000; ++round) {
    Term term{.field = static_cast<Field>(random() % kFieldCount),
              .form = static_cast<Term::Form>(random() % 3)};
    const auto full = static_cast<uint64_t>(low_bits(term.bits()));
    const uint64_t values[] = {0, 1, full, full + 1, random() & full, random() & full};
    const uint64_t first = values[random() % 6];
    const uint64_t second = term.form == Term::Form::Exact ? 0 : values[random() % 6];
    term.first = first;
    term.second = second;
    const Bytes built = bytes_or_error([&] {
      client::Match match;
      if (term.form == Term::Form::Exact) match.equals(term.field, first);
      if (term.form == Term::Form::Masked) match.masked(term.field, first, second);
      if (term.form == Term::Form::Range) match.range(term.field, first, second);
      return Bytes(match.bytes());
    });
    Bytes expected;
    ASSERT_EQ(built, bytes_or_error([&] { return append_term(expected, term), expected; })) << round;
  }
}

TEST(Match, RefusesWhatAFieldCannotHoldAndStaysAsItWas) {
  client::Match match;
  const Bytes before(match.equals(Field::IpProto, 6).bytes());
  EXPECT_THROW(match.equals(Field::DstPort, 70000), InputError);
  EXPECT_THROW(match.range(Field::DstPort, 20, 10), InputError);
  EXPECT_THROW(match.equals(Field::InPort, 1), InputError);
  EXPECT_THROW(match.equals(static_cast<Field>(200), 1), InputError);
  EXPECT_THROW(match.prefix(Field::ArpSip, "2001:db8::1"), InputError);
  EXPECT_THROW(match.prefix(Field::PktLen, "192.0.2.1"), InputError);
  for (const char* text :
       {"", "192.0.2", "192.0.2.1/33", "192.0.2.1/", "192.0.2.1/4294967304", "::/129", "x"}) {
    EXPECT_THROW(match.prefix(Field::SrcIp, text), InputError) << text;
  }
  EXPECT_EQ(match.bytes(), before);
}

TEST(Batch, LeavesOutAChangeThatNoMessageCanHold) {
  Daemon daemon;
  const std::string long_name(256, 'n');
  client::Batch batch;
  EXPECT_THROW(batch.remove("edge", long_name), InputError);
  EXPECT_THROW(batch.remove(long_name, "dns"), InputError);
  EXPECT_THROW(add_drop(batch, "a", 1, -1ms), InputError);
  EXPECT_THROW(batch.add("edge", {.name = "a", .verdict = client::Verdict::Goto, .target = long_name}),
               InputError);
  add_drop(batch, "kept", 1);
  EXPECT_EQ(batch.size(), 1U);
  EXPECT_TRUE(daemon.connect().commit(batch).ok());
  EXPECT_THAT(daemon.rule_names(), ElementsAre("edge/kept", "edge/dns", "edge/web"));
}

TEST(Client, SaysWhyItCannotConnect) {
  const ScratchDirectory scratch;
  EXPECT_THAT(failure_of([&] { client::Client{scratch.path("none.sock")}; }), HasSubstr("is weir running"));
  EXPECT_THAT(failure_of([&] { client::Client{scratch.path(std::string(120, 's'))}; }),
              HasSubstr("1 to 107"));
}

TEST(Client, GivesUpOnASilentDaemon) {
  const ScratchDirectory scratch;
  const ControlSocket unserved(scratch.path("control.sock"));
  client::Client client(unserved.path(), 20ms);
  EXPECT_THAT(failure_of([&] { client.command("status"); }), HasSubstr("did not answer in time"));
  EXPECT_FALSE(client.connected());
}

TEST(Duration, ReadsAndPrints) {
  EXPECT_EQ(parse_duration("30m"), 30min);
  EXPECT_EQ(parse_duration("60"), 60s);
  EXPECT_EQ(parse_duration("1d2h3m4s5ms"), 26h + 3min + 4s + 5ms);
  for (const char* text : {"", "m", "0s", "-1s", "1.5h", "1m1h", "1s1s", "1m30", "1M", "1 s", "3651d",
                           "213503982335d", "99999999999999999999999ms"}) {
    EXPECT_THROW(parse_duration(text), InputError) << text;
  }
  EXPECT_EQ(print_duration(999ms), "999ms");
  EXPECT_EQ(print_duration(1500ms), "1s");
  EXPECT_EQ(print_duration(2h + 5min + 7s), "2h5m");
}

TEST(Package, BuildsAControllerOutsideTheTree) {
  Daemon daemon;
  const ScratchDirectory& scratch = daemon.scratch();
  std::filesystem::copy(source_path("examples/controller"), scratch.path("source"));
  const std::string sanitize = WEIR_SANITIZE;
  const std::vector<std::vector<std::string>> steps = {
      {WEIR_CMAKE, "--install", build_path("lib/client"), "--component", "client", "--prefix",
       scratch.path("usr")},
      {WEIR_CMAKE, "-S", scratch.path("source"), "-B", scratch.path("build"),
       "-DCMAKE_CXX_COMPILER=" WEIR_CXX, "-DCMAKE_PREFIX_PATH=" + scratch.path("usr"),
       "-DCMAKE_CXX_FLAGS=" + (sanitize.empty() ? "" : "-fsanitize=" + sanitize)},
      {WEIR_CMAKE, "--build", scratch.path("build")},
      {scratch.path("build/ban"), daemon.socket(), "edge", "192.0.2.0/24", "2001:db8::1"}};
  for (const std::vector<std::string>& step : steps) {
    const Outcome outcome = run(step);
    ASSERT_EQ(outcome.status, 0) << outcome.out << outcome.err;
  }
  EXPECT_EQ(daemon.send_udp(9), Verdict::Drop);
  EXPECT_THAT(daemon.rule_names(),
              ElementsAre("edge/192.0.2.0/24", "edge/2001:db8::1", "edge/dns", "edge/web"));
}

}  // namespace
}  // namespace weir::test
