// Whatever a client does, the rules stay as they were and the daemon goes on serving.
#include <list>
#include <random>

#include "tests/control/daemon.h"
#include "tests/support/frames.h"
#include "weir/client/wire.h"

namespace weir::test {
namespace {

client::Batch many_drops(int count) {
  client::Batch batch;
  for (int i = 0; i < count; ++i) add_drop(batch, "r" + std::to_string(i), 1000 + i);
  return batch;
}

Bytes command_bytes(std::string_view name) {
  Bytes bytes;
  wire::MessageWriter(bytes, wire::Type::Command).record(wire::Tag::Command, name);
  return bytes;
}

Bytes reply_to(const Daemon& daemon, ByteView bytes) {
  const RawClient client(daemon.socket());
  client.send(bytes);
  client.finish_sending();
  return client.read_to_end();
}

TEST(BadClient, MalformedMessagesAreRefusedWithTheirCause) {
  Daemon daemon;
  const std::string before = daemon.ask("rules");
  const Bytes good_start(mixed_batch().bytes());
  const std::pair<const char*, const char*> cases[] = {
      {"474554202f20485454502f31", "not a message of weir's"},
      {"5702010000000000", "protocol version 2; expected version 1"},
      {"5701090000000000", "unknown type 9"},
      {"5701020000000000", "differ in type"},
      {"5701018000000000", "unknown flags 0x80"},
      {"57010100ffffffff", "the limit is 8388608"},
      {"5701010003000000040000", "cut off"},
      {"57010100050000000409000061", "cut off"},
      {"570101000400000001000000", "cut off"},
      {"57010100040000001f000000", "unknown tag 31"},
      {"570101000e000000010a000064000000000000000161", "treatment that its frame has not defined"},
      {"570101000c00000022080000ffffffffffffffff", "ttl is longer than 3650d"},
      {"570101000d00000022090000010000000000000000", "ttl record is too long"},
      {"570101000600000021020000000f", "cut off"},
  };
  for (const auto& [ending, cause] : cases) {
    EXPECT_THAT(reply_to(daemon, good_start + from_hex(ending)), HasSubstr(cause)) << ending;
    EXPECT_EQ(daemon.ask("rules"), before) << ending;
  }
}

TEST(BadClient, MalformedCommandsAreRefused) {
  Daemon daemon;
  EXPECT_THAT(reply_to(daemon, from_hex("5701020000000000")), HasSubstr("must begin with its name"));
  client::Client client = daemon.connect();
  const auto refusal = [&](std::string_view name, const client::Client::Arguments& arguments) {
    return failure_of<InputError>([&] { client.command(name, arguments); });
  };
  EXPECT_THAT(refusal("reboot", {}), HasSubstr("no command 'reboot'"));
  EXPECT_THAT(refusal("apply", {{"dryrun", "1"}}), HasSubstr("did you mean 'dry_run'"));
  EXPECT_THAT(refusal("apply", {{"file", "rules.yaml"}}), HasSubstr("absolute"));
  EXPECT_THAT(refusal("apply", {{"file", "/rules.yaml"}, {"dry_run", "yes"}}), HasSubstr("from 0 to 1"));
  EXPECT_THAT(refusal("explain", {{"in_port", "dmz"}}), HasSubstr("dmz"));
  EXPECT_THAT(client.command("status").output, HasSubstr("is running"));
}

TEST(BadClient, AMessageCutOffAnywhereChangesNothing) {
  Daemon daemon;
  const std::string before = daemon.ask("rules");
  const Bytes whole = Bytes(mixed_batch().bytes()) + commit_frame();
  for (size_t size = 1; size < whole.size(); ++size) {
    ASSERT_THAT(reply_to(daemon, whole.substr(0, size)), HasSubstr("cut off")) << size;
    RawClient(daemon.socket()).send(whole.substr(0, size));  // and dies without reading
  }
  EXPECT_TRUE(eventually([&] { return daemon.status("clients") == "1"; }));
  EXPECT_EQ(daemon.ask("rules"), before);

  const RawClient slow(daemon.socket());
  for (const char byte : whole) {
    slow.send({&byte, 1});
    std::this_thread::yield();
  }
  ASSERT_TRUE(slow.has_input(10s));
  EXPECT_THAT(daemon.rule_names(), ElementsAre("edge/web", "edge/flood", "inner/back"));
}

TEST(BadClient, DamagedBatchesAreMadeWholeOrNotAtAll) {
  const Bytes whole = Bytes(mixed_batch().bytes()) + commit_frame();
  const Bytes accepted = from_hex("570103000d0000006009000000");
  std::mt19937 random(7);
  auto daemon = std::make_unique<Daemon>();
  const std::string before = daemon->ask("rules");
  int refused = 0;
  for (int round = 0; round < 1500; ++round) {
    Bytes damaged = whole;
    for (unsigned count = 1 + random() % 3; count > 0; --count) {
      // Past the first header, so that the batch stays one message.
      damaged[4 + random() % (damaged.size() - 12)] =
          static_cast<char>(random() % 2 == 0 ? random() : random() % 8);
    }
    if (reply_to(*daemon, damaged).starts_with(accepted)) {
      EXPECT_NO_THROW(parse_config(daemon->ask("rules"), "rules.yaml")) << round;
      daemon = std::make_unique<Daemon>();
    } else {
      ++refused;
      ASSERT_EQ(daemon->ask("rules"), before) << round;
    }
  }
  EXPECT_GT(refused, 750);
}

TEST(BadClient, AnOversizedBatchIsRefusedWhileItIsStillBeingSent) {
  Daemon daemon(usual_rules(), {.limits = {.request_bytes = 1 << 20}});
  client::Client client = daemon.connect();
  EXPECT_THAT(failure_of<InputError>([&] { std::ignore = client.commit(many_drops(50000)); }),
              HasSubstr("over 1 MiB in the daemon; split it"));
  EXPECT_FALSE(client.connected());
  EXPECT_EQ(daemon.rule_names().size(), 2U);
  EXPECT_TRUE(daemon.connect().commit(many_drops(5000)).ok());
}

TEST(BadClient, AStalledBatchLosesItsMemoryOnlyWhenItHasStalled) {
  for (const auto stall : {0h, 1h}) {
    Daemon daemon(usual_rules(), {.limits = {.request_bytes = 1 << 20, .stall = stall}});
    const RawClient hog(daemon.socket());
    hog.send(from_hex("57010101"
                      "00f00f00") +
             Bytes(500'000, '\0'));  // returns once most of it has been read
    EXPECT_EQ(daemon.status("clients"), "2");
    if (stall == 0h) {
      EXPECT_TRUE(daemon.connect().commit(many_drops(1000)).ok());
      EXPECT_THAT(hog.read_to_end(), HasSubstr("the request stalled"));
    } else {
      EXPECT_THAT(failure_of([&] { std::ignore = daemon.connect().commit(many_drops(1000)); }),
                  HasSubstr("try again"));
    }
  }
}

TEST(BadClient, OneThatNeverReadsIsHeardNoFurther) {
  Daemon daemon;
  ASSERT_TRUE(daemon.connect().commit(many_drops(10000)).ok());
  const RawClient deaf(daemon.socket());
  deaf.send(command_bytes("rules") + Bytes(mixed_batch().bytes()) + commit_frame());
  ASSERT_TRUE(deaf.has_input(10s));
  daemon.put("edge", "{name: other, match: {dst_port: 8}, verdict: drop}");
  EXPECT_EQ(daemon.send_udp(8), Verdict::Drop);
  EXPECT_EQ(daemon.send_udp(9), Verdict::Pass);

  deaf.finish_sending();
  EXPECT_THAT(deaf.read_to_end(), HasSubstr("name: r9999"));
  EXPECT_EQ(daemon.send_udp(9), Verdict::Drop);
}

TEST(BadClient, UnreadRepliesAreBounded) {
  Daemon daemon(usual_rules(), {.limits = {.reply_bytes = 2 << 20}});
  ASSERT_TRUE(daemon.connect().commit(many_drops(10000)).ok());
  const size_t reply_size = daemon.ask("rules").size();
  std::list<RawClient> deaf;
  for (int i = 0; i < 6; ++i) {
    deaf.emplace_back(daemon.socket()).send(command_bytes("rules"));
    ASSERT_TRUE(deaf.back().has_input(10s));
  }
  EXPECT_EQ(daemon.status("clients"), std::to_string(1 + (2 << 20) / reply_size));
  EXPECT_LT(deaf.front().read_to_end().size(), reply_size);
}

TEST(BadClient, LeakedConnectionsDoNotLockTheOperatorOut) {
  Daemon daemon(usual_rules(), {.limits = {.clients = 4}});
  std::list<RawClient> leaked;
  for (int i = 0; i < 20; ++i) leaked.emplace_back(daemon.socket());
  EXPECT_EQ(daemon.status("clients"), "4");
  EXPECT_THAT(leaked.front().read_to_end(), HasSubstr("too many clients"));
}

}  // namespace
}  // namespace weir::test
