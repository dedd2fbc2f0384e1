// weirctl capture and talkers.
#include <fmt/core.h>

#include <future>

#include "tests/control/daemon.h"
#include "tests/support/frames.h"
#include "tests/support/paths.h"
#include "weir/config/yaml.h"
#include "weir/modules/sampling/pcapng_queue.h"
#include "weir/replay/capture.h"

namespace weir::test {
namespace {

class Capturing : public testing::Test {
 protected:
  // Runs a shell command, in which `capture` is weirctl's, in the scratch directory. Meanwhile UDP goes to
  // ports 1 to 6 in turn.
  Outcome with_traffic(const std::string& command) {
    const std::string script =
        R"(cd "$1"; set -o pipefail; ctl() { "$0" --control control.sock "$@"; }; capture() { ctl capture "$@"; }; )" +
        command;
    auto outcome = std::async(std::launch::async, [&] {
      return run({"bash", "-c", script, build_path("bin/weirctl"), daemon_.scratch().path("")});
    });
    while (outcome.wait_for(200us) != std::future_status::ready) {
      for (uint16_t port = 1; port <= 6; ++port) daemon_.send_udp(port);
    }
    return outcome.get();
  }

  // Throws unless the file ends behind a whole block.
  size_t frames_in(const std::string& name) const {
    size_t frames = 0;
    CaptureReader reader(daemon_.scratch().path(name));
    for (CapturedFrame frame; reader.next(frame);) ++frames;
    return frames;
  }

  Daemon daemon_{with_ports(R"(stages:
  - {name: trial, mode: monitor, rules: [{name: maybe, match: {dst_port: 4}, verdict: drop}]}
  - {name: mark, rules: [{name: seen, match: {dst_port: 2}, actions: [{sample: 1}], verdict: next}]}
  - name: edge
    rules:
      - {name: "the flood", match: {dst_port: 1}, verdict: drop}
      - {name: out, match: {dst_port: 2}, verdict: {forward: lan}}
      - {name: back, match: {dst_port: 3}, verdict: tx}
      - {name: tag, match: {dst_port: 5}, actions: [{push_vlan: 5}], verdict: tx}
)")};
};

TEST_F(Capturing, TsharkReadsEachPacketWithItsRuleAndVerdict) {
  if (!is_installed("tshark")) GTEST_SKIP() << "tshark is not installed";
  const Outcome outcome = with_traffic("capture --one-in 1 --count 6 --write all.pcapng");
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.err, testing::StartsWith("6 packets captured, "));
  const Outcome read = with_traffic(
      "tshark -r all.pcapng -T fields -e udp.dstport -e frame.interface_name -e frame.len "
      "-e frame.comment | tr '\\t' ' ' | sort");
  EXPECT_EQ(read.status, 0) << read.err;
  EXPECT_EQ(read.out,
            "1 wan 42 verdict=drop stage=edge rule=\"the flood\" one_in=1\n"
            "2 wan 42 verdict=forward port=lan stage=edge rule=out one_in=1\n"
            "3 wan 42 verdict=tx port=wan stage=edge rule=back one_in=1\n"
            "4 wan 42 verdict=pass by=default monitor_stage=trial monitor_rule=maybe would=drop one_in=1\n"
            "5 wan 42 verdict=drop stage=edge rule=tag cause=no_headroom one_in=1\n"
            "6 wan 42 verdict=pass by=default one_in=1\n");
}

TEST_F(Capturing, ChoosesByRuleVerdictAndFilterAndPipesToTcpdump) {
  if (!is_installed("tcpdump")) GTEST_SKIP() << "tcpdump is not installed";
  const std::pair<const char*, const char*> cases[] = {{"--rule 'the flood'", "1"},
                                                       {"--rule maybe", "4"},
                                                       {"--stage mark", "2"},
                                                       {"--stage edge", "1235"},
                                                       {"--verdict drop", "15"},
                                                       {"--verdict sent,PASS", "2346"},
                                                       {"udp dst portrange 5-6", "56"},
                                                       {"--stage edge --verdict sent 'not port 2'", "3"},
                                                       {"--sampled", "2"},
                                                       {"", "2"}};
  for (const auto& [choice, ports] : cases) {
    const Outcome outcome = with_traffic(fmt::format(
        R"(capture --count 12 {} | tcpdump -qnr - | sed 's/.*\.\([0-9]\): UDP.*/\1/' | sort -u | tr -d '\n')",
        choice));
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    EXPECT_EQ(outcome.out, ports) << choice;
  }
  // A reader that has had enough is no failure.
  EXPECT_EQ(with_traffic("capture --one-in 1 | tcpdump -nr - -c 1").status, 0);
}

TEST_F(Capturing, SaysHowManyPacketsEachSampleStandsForAndCutsThem) {
  const Outcome outcome =
      with_traffic("capture --one-in 7 --rule seen --snap-length 20 --count 1 --write cut.pcapng");
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  const std::string file = daemon_.scratch().path("cut.pcapng");
  EXPECT_THAT(read_file(file), HasSubstr("rule=out via_stage=mark via_rule=seen one_in=7"));
  CapturedFrame frame;
  ASSERT_TRUE(CaptureReader(file).next(frame));
  EXPECT_EQ(frame.bytes, ethernet(ipv4(udp(1024, 2))).substr(0, 20));
  EXPECT_EQ(frame.wire_length, 42);
}

TEST_F(Capturing, StopsBehindAWholePacketAtItsCapOrOnAFullDisk) {
  const Outcome capped = with_traffic("capture --one-in 1 --max-size 5k --write capped");
  EXPECT_EQ(capped.status, 0);
  EXPECT_THAT(capped.err,
              HasSubstr(fmt::format("reached --max-size\n{} packets captured", frames_in("capped"))));
  EXPECT_NEAR(static_cast<double>(read_file(daemon_.scratch().path("capped")).size()), 4900, 100);

  const Outcome full = with_traffic("ulimit -f 4; capture --one-in 1 --write full");
  EXPECT_EQ(full.status, 1);
  EXPECT_GT(frames_in("full"), 10);
  EXPECT_THAT(full.err, testing::MatchesRegex(fmt::format(
                            "weirctl: cannot write full: .*\n{} packets captured, [1-9][0-9]* samples lost\n",
                            frames_in("full"))));
}

TEST_F(Capturing, EndsCleanlyAfterItsTimeOrOnASignal) {
  constexpr const char* kKilled = R"(rm out; "$0" --control control.sock capture --one-in 1 --write out &
      until find . -name out -size +2 | grep out; do sleep 0.01; done; kill $!; wait $!)";
  for (const char* command : {"capture --one-in 1 --for 200ms --write out", kKilled}) {
    const Outcome outcome = with_traffic(command);
    EXPECT_EQ(outcome.status, 0) << command;
    EXPECT_THAT(outcome.err, testing::StartsWith(fmt::format("{} packets captured", frames_in("out"))));
  }
}

TEST_F(Capturing, AReaderThatNeverReadsLosesSamplesAndNoPacket) {
  constexpr uint64_t kSent = 60'000;
  client::Client reader = daemon_.connect();
  std::string file = reader.command("capture_start", {{"one_in", "1"}}).output;
  for (uint64_t n = 0; n < kSent; ++n) ASSERT_EQ(daemon_.send_udp(3), Verdict::Tx);
  const std::string totals = reader.command("capture_stop").output;
  file += reader.command("capture_read").output;
  daemon_.scratch().write("late", file);
  EXPECT_LT(file.size(), control::PcapngQueue::kMostBytes + 1000);
  EXPECT_LT(frames_in("late"), kSent);
  EXPECT_EQ(totals,
            fmt::format("{{\"samples\":{},\"lost\":{}}}\n", frames_in("late"), kSent - frames_in("late")));
}

TEST_F(Capturing, EndsWithItsConnectionAndLeavesRoomForAnother) {
  std::vector<client::Client> readers;
  while (readers.size() < kMaxTaps) readers.emplace_back(daemon_.connect()).command("capture_start");
  const auto start = [&] {
    return failure_of([&] { daemon_.connect().command("talkers_start", {{"rule", "back"}}); });
  };
  EXPECT_THAT(start(), HasSubstr("8 captures or talkers are running"));
  readers.pop_back();
  EXPECT_TRUE(eventually([&] { return start() == "(nothing was thrown)"; }));

  for (size_t n = 0; n < kMaxTaps; ++n) readers.emplace_back(daemon_.connect()).command("talkers_start");
  EXPECT_THAT(failure_of([&] { daemon_.ask("talkers_start"); }), HasSubstr("8 talkers are running"));
}

TEST_F(Capturing, TalkersShowTheChosenTraffic) {
  // On a busy machine, the traffic may pause for that long.
  const auto talkers = [&](const std::string& arguments, const std::string& sign) {
    Outcome outcome;
    eventually([&] {
      outcome = with_traffic("ctl talkers --for 300ms " + arguments);
      return outcome.out.find(sign) != std::string::npos;
    });
    return outcome;
  };
  const Outcome text = talkers("--rule back", "192.0.2.1");
  EXPECT_EQ(text.status, 0) << text.err;
  for (const char* row : {"192.0.2.1", "198.51.100.1", "udp", "udp/1024", "udp/3", "42"})
    EXPECT_THAT(text.out, testing::ContainsRegex(fmt::format("\n{} .* 100.0%\n", row)));
  const YamlDocument json(talkers("--json --rows 2 --by bytes not port 1", "192.0.2.1").out);
  EXPECT_EQ(json.root().find("destination_ports")->items().size(), 2);
  EXPECT_THAT(daemon_.weirctl({"talkers", "--for", "10ms"}).out, testing::StartsWith("no packets in"));
}

TEST_F(Capturing, BadArgumentsAreExplainedAndSpareTheFile) {
  const std::pair<const char*, const char*> cases[] = {
      {"capture --write kept --rule flod", "there is no rule 'flod'"},
      {"capture --write kept --stage mark --rule out", "no rule 'out' in stage 'mark'"},
      {"capture --write kept --stage egde", "there is no stage 'egde'"},
      {"capture --write kept --verdict drop,", "unknown verdict ''"},
      {"capture --write kept --rule ''", "--rule is empty"},
      {"capture --write kept udp port", "syntax error"},
      {"capture --write kept --one-in 0", "--one-in: '0' is not a number from 1"},
      {"capture --write kept --one-in 5 --sampled", "not both"},
      {"capture --write kept --max-size 10MB", "--max-size is '10MB'"},
      {"capture --write kept --max-size 10", "header alone"},
      {"capture --write no/such", "cannot write no/such"},
      {"ctl talkers --by size", "cannot rank by 'size'"},
      {"ctl talkers --rows 0", "--rows: '0'"}};
  const std::string kept = daemon_.scratch().write("kept", "earlier");
  for (const auto& [command, message] : cases) {
    const Outcome outcome = with_traffic(command);
    EXPECT_EQ(outcome.status, 2) << command;
    EXPECT_THAT(outcome.err, HasSubstr(message));
  }
  EXPECT_EQ(read_file(kept), "earlier");
  for (const char* command : {"capture_read", "capture_stop", "talkers_read"})
    EXPECT_THAT(failure_of<InputError>([&] { daemon_.ask(command); }), HasSubstr("this connection"));
}

}  // namespace
}  // namespace weir::test
