// What the detectors have learned, across a restart and a change of `protect`.
#include "tests/modules/detect/floods.h"
#include "tests/support/input_error.h"
#include "weir/client/wire.h"
#include "weir/modules/detect/baseline_file.h"
#include "weir/modules/detect/baseline_keeper.h"

namespace weir::test {
namespace {

using namespace std::chrono_literals;

using Restarts = Floods;

TEST_F(Restarts, AFloodThatIsThereAtTheStartIsStopped) {
  const auto as_flood = [](Datagram& packet) { packet.length = 700; };
  Scenario before(2, setting("WEIR_FLOOD_SCALE", 1));
  before.add_ordinary(0, start + 2);
  before.add_flood(start, start + 2, 5000, as_flood);
  before.replay();

  traffic.baseline = before.baseline;
  start = 0;
  end = 4;
  add_flood(as_flood);
  expect_stopped(1);
  EXPECT_EQ(attacks.at(0)->number("learning"), 0);
}

constexpr detect::Address kFirstAddress = detect::from_ipv4(0xc0000201);
constexpr detect::Address kOtherSubnet = detect::from_ipv4(0xc6336401);

// A detector with a threshold of 1,000, and a clock for it.
struct Watch {
  static detect::DetectorSpec spec_of(std::vector<detect::Prefix> protect) {
    return {.name = "d", .protect = detect::PrefixList(std::move(protect)), .above = {.pps = 1000}};
  }

  // Each packet is of another flow, and all have this source port.
  void run(detect::Time time, detect::Address to, unsigned pps, uint16_t src_port) {
    for (const detect::Time end = now + time; now < end; detector.tick(now += 100ms, events)) {
      for (unsigned n = 0; n < pps / 10; ++n) {
        detect::HeaderSample sample{
            .destination = to, .header = {.kind = detect::Kind::Udp}, .wire_length = 700, .flow = ++flows};
        sample.header.values[detect::kProtocol] = 17;
        sample.header.values[detect::kSrcPort] = src_port;
        sample.header.values[detect::kLength] = 686;
        detector.take(sample);
      }
    }
  }
  size_t rules_for(detect::Address target) const {
    return detector.attacks().at({target}).record().rules.size();
  }

  uint64_t last_id = 0;
  uint64_t flows = 0;
  detect::Time now = 0s;
  detect::Detector detector{spec_of({{kFirstAddress}}), now, last_id};
  std::vector<detect::AttackEvent> events;
};

TEST(ChangedProtect, ANewAddressIsLearnedAndAnOldOneStaysKnown) {
  Watch watch;
  watch.run(30s, kFirstAddress, 100, 5000);
  watch.detector.configure(Watch::spec_of({{kFirstAddress}, {kOtherSubnet}}), watch.now, watch.events);
  // This may be what it has always got.
  watch.run(2s, kOtherSubnet, 3000, 6000);
  EXPECT_EQ(watch.rules_for(kOtherSubnet), 0);

  watch.detector.configure(Watch::spec_of({{kFirstAddress}}), watch.now, watch.events);
  watch.detector.configure(Watch::spec_of({{kFirstAddress}, {kOtherSubnet}}), watch.now, watch.events);
  watch.run(2s, kFirstAddress, 3000, 6000);
  EXPECT_EQ(watch.rules_for(kFirstAddress), 1);
}

TEST(SavedBaseline, WhatWasAlwaysOverTheThresholdIsNoFloodAfterARestart) {
  Watch before;
  before.run(30s, kFirstAddress, 3000, 6000);
  detect::SavedDetector saved = before.detector.save(1000);
  EXPECT_THAT(saved.baseline.size(), testing::AllOf(testing::Gt(500), testing::Le(1000)));
  saved.baseline.clear();  // as when its samples have aged out

  Watch after;
  after.detector.restore(saved);
  after.run(3s, kFirstAddress, 3000, 6000);
  EXPECT_EQ(after.rules_for(kFirstAddress), 0);
}

TEST(SavedBaseline, ReadsBackOrIsRefusedWhole) {
  Watch watch;
  watch.run(3s, kFirstAddress, 10, 5000);
  const detect::SavedDetector saved[] = {watch.detector.save(1000)};
  const Bytes bytes = detect::encode_baselines(saved, 100h);
  EXPECT_EQ(detect::encode_baselines(detect::decode_baselines(bytes, 101h), 100h), bytes);
  EXPECT_THAT(input_error([&] { detect::decode_baselines(bytes, 125h); }), HasSubstr("over a day old"));
  EXPECT_THAT(input_error([&] { detect::decode_baselines(Bytes(bytes).replace(8, 1, "\2"), 100h); }),
              HasSubstr("format 2"));

  constexpr size_t kBody = 20;
  size_t refused = 0;
  for (size_t at = 0; at < bytes.size(); ++at) {
    EXPECT_THROW(detect::decode_baselines(bytes.substr(0, at), 100h), InputError);
    Bytes changed = bytes;
    changed[at] = static_cast<char>(~changed[at]);
    EXPECT_THROW(detect::decode_baselines(changed, 100h), InputError);
    // With a right checksum, whatever is taken must be safe to use.
    wire::put(&changed[kBody - 8], state::checksum(ByteView(changed).substr(kBody)));
    try {
      for (const detect::SavedDetector& each : detect::decode_baselines(changed, 100h))
        Watch().detector.restore(each);
    } catch (const InputError&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 100);
}

TEST(SavedBaseline, IsKeptInItsFileAndADamagedOneIsReplaced) {
  const ScratchDirectory scratch;
  const std::string file = scratch.path("baseline");
  std::vector<std::string> complaints;
  const auto run_daemon = [&] {
    InForce rules(two_ports("detect: [{name: d, protect: 192.0.2.1, above: {pps: 1k}}]"));
    auto& detection = rules.policy.part<detect::Detection>();
    detection.baseline_file = file;
    const detect::BaselineKeeper keeper(detection,
                                        [&](std::string_view line) { complaints.emplace_back(line); });
    detection.advance();
    return detection.text(0);
  };
  Watch watch;
  watch.run(10s, kFirstAddress, 100, 5000);
  detect::write_baselines(file, std::vector{watch.detector.save(10'000)});
  for (int start = 0; start < 2; ++start) EXPECT_EQ(run_daemon(), "no attacks\n");
  EXPECT_THAT(complaints, testing::IsEmpty());

  scratch.write("baseline", "WEIRBASE");
  for (int start = 0; start < 2; ++start) EXPECT_THAT(run_daemon(), HasSubstr("still learning"));
  EXPECT_THAT(complaints, ElementsAre(HasSubstr("it is damaged")));

  std::filesystem::remove(file);
  std::filesystem::create_symlink(scratch.write("other", "kept"), file);
  run_daemon();
  EXPECT_EQ(read_file(scratch.path("other")), "kept");
  EXPECT_THAT(complaints.back(), HasSubstr("it is a link"));
}

}  // namespace
}  // namespace weir::test
