// Which TCP segments belong to a connection, and which of them may end it.
#include "tests/modules/conntrack/gateway.h"

namespace weir::test {
namespace {

// The client's numbers wrap round. Each direction has a worker of its own.
class Windows : public testing::Test {
 protected:
  static constexpr uint32_t kClient = 0xffffff00, kServer = 0x70000000;  // the first after their SYNs
  static constexpr uint32_t kFar = 0x50000000;

  // The numbers count from those above. True unless the segment is invalid.
  bool send(bool reply, uint16_t flags, Numbers numbers) {
    numbers.sequence += reply ? kServer : kClient;
    numbers.acknowledged += reply ? kClient : kServer;
    Feeder& feeder = reply ? other_ : gateway.feeder;
    feeder.add(ethernet(reply ? ip_packet("198.51.100.1", "10.0.0.2", segment(80, 9, flags, numbers))
                              : ip_packet("10.0.0.2", "198.51.100.1", segment(9, 80, flags, numbers))),
               0);
    return feeder.send().verdict[0] == Verdict::Tx;
  }
  bool client(uint16_t flags, const Numbers& numbers = {}) { return send(false, flags, numbers); }
  bool server(uint16_t flags, const Numbers& numbers = {}) { return send(true, flags, numbers); }

  void open(const Bytes& clients_options = {}, const Bytes& servers_options = {}) {
    EXPECT_TRUE(client(kSyn, {.sequence = ~0U, .options = clients_options}));
    EXPECT_TRUE(server(kSyn | kAck, {.sequence = ~0U, .options = servers_options}));
    EXPECT_TRUE(client(kAck));
    EXPECT_EQ(state(), "established");
  }
  std::string_view state() const {
    std::string_view name;
    gateway.connections().for_each([&](const conntrack::Connection& each) {
      name = conntrack::kStateNames[static_cast<unsigned>(state_of(each.original, each.progress))];
    });
    return name;
  }
  void carry() {
    gateway.connections().hand_over(
        conntrack::make_tuple(false, IPPROTO_TCP, {0x0a000002}, 9, {0xc6336401}, 80));
  }

  Gateway gateway{tracking("{match: {ct_state: invalid}, verdict: drop}"), 2};

 private:
  Feeder other_{gateway.policy, 1};
};

TEST_F(Windows, SegmentsOutsideThemAreInvalidAndChangeNothing) {
  open();
  for (const bool reply : {false, true}) {
    for (const uint32_t off : {100'000U, kFar, 0x80000000, -kFar, -100'000U}) {
      for (const uint16_t flags : {+kRst, kRst | kAck, kFin | kAck, +kAck, kSyn | kAck})
        EXPECT_FALSE(send(reply, flags, {off})) << flags << " " << off;
      EXPECT_FALSE(send(reply, kFin | kAck, {0, off}));
    }
    EXPECT_FALSE(send(reply, kAck, {0, 1}));
    EXPECT_FALSE(send(reply, kRst, {-2U}));
  }
  EXPECT_FALSE(server(kSyn, {kFar}));
  EXPECT_EQ(state(), "established");
}

TEST_F(Windows, OnlyTheRstThatIsDueCloses) {
  open();
  EXPECT_TRUE(server(kRst, {500}));
  EXPECT_EQ(state(), "established");
  EXPECT_TRUE(server(kAck, {.size = 500}));
  EXPECT_TRUE(server(kRst, {500}));
  EXPECT_EQ(state(), "closed");
}

TEST_F(Windows, ScaleOnlyIfBothEndsOffer) {
  for (const bool both : {false, true}) {
    gateway.connections().flush([](const auto&) { return true; });
    open(from_hex("020405b4") + scale_option(7), both ? scale_option(0) : "");
    EXPECT_EQ(server(kAck, {.sequence = 127'000, .size = 100}), both);
    EXPECT_FALSE(server(kAck, {.sequence = 129'000, .size = 100}));
    EXPECT_FALSE(client(kAck, {.sequence = 2000, .size = 100}));
  }
}

TEST_F(Windows, SackBlocksLieWithinWhatWasSent) {
  open();
  EXPECT_TRUE(server(kAck, {.sequence = 500, .size = 400}));
  EXPECT_TRUE(client(kAck, {.options = sack_option(kServer + 500, kServer + 900)}));
  EXPECT_FALSE(client(kAck, {.options = sack_option(kServer + 500, kServer + 901)}));
  EXPECT_TRUE(server(kAck, {.size = 500}));
  EXPECT_TRUE(client(kAck, {.acknowledged = 900, .options = sack_option(kServer, kServer + 500)}));
}

TEST_F(Windows, AFragmentedSegmentIsAcknowledgedWhole) {
  open();
  gateway.send(
      ipv4(segment(9, 80, kAck, {kClient, kServer, 1000, 100}), {.src = "10.0.0.2", .fragment = 0x2000}));
  EXPECT_TRUE(server(kAck, {0, 900}));
}

TEST_F(Windows, OnlyAnAnswerToTheSynGetsInBeforeTheHandshakeEnds) {
  client(kSyn, {~0U});
  EXPECT_FALSE(server(kSyn | kAck, {~0U, kFar}));
  EXPECT_FALSE(server(kRst | kAck, {0, kFar}));
  EXPECT_FALSE(server(kRst));
  // The server is in TIME_WAIT, and the client resets that.
  EXPECT_TRUE(server(kAck, {kFar, kFar}));
  EXPECT_TRUE(client(kRst, {kFar}));
  open();
}

TEST_F(Windows, AnAckForgedBeforeTheAnswerLoosensNothing) {
  client(kSyn, {~0U});
  client(kAck, {1000, kFar});
  EXPECT_TRUE(server(kSyn | kAck, {~0U}));
  EXPECT_TRUE(client(kAck));
  EXPECT_EQ(state(), "established");
  EXPECT_FALSE(client(kAck, {kFar}));
}

TEST_F(Windows, AClientThatHasRebootedGetsThroughAndAForgedSynChangesNothing) {
  open();
  EXPECT_TRUE(client(kSyn, {kFar}));
  EXPECT_TRUE(server(kAck));
  EXPECT_TRUE(client(kAck));
  EXPECT_FALSE(server(kSyn | kAck, {kFar, kFar + 1}));
  EXPECT_TRUE(client(kSyn, {kFar}));
  for (const uint16_t flags : {kSyn | kAck, kRst | kAck}) EXPECT_FALSE(server(flags, {kFar, kFar + 2}));
  EXPECT_TRUE(server(kSyn | kAck, {kFar, kFar + 1}));
  EXPECT_TRUE(client(kAck, {kFar + 1, kFar + 1, 1000, 10}));
  EXPECT_TRUE(server(kRst, {kFar + 1}));
  EXPECT_EQ(state(), "closed");
}

TEST_F(Windows, AConnectionThatIsPickedUpEndsOnlyByItsOwnSegments) {
  EXPECT_TRUE(client(kAck));
  EXPECT_TRUE(server(kAck, {5000, 70'000}));
  EXPECT_TRUE(client(kAck, {70'000, 5000}));
  EXPECT_TRUE(server(kAck, {kFar}));  // a forger prepares the ground
  EXPECT_FALSE(server(kRst, {kFar}));
  server(kFin | kAck, {kFar});
  EXPECT_TRUE(client(kAck, {70'000, 5000}));
  EXPECT_EQ(state(), "established");
  EXPECT_TRUE(server(kFin | kAck, {5000, 70'000}));
  EXPECT_EQ(state(), "closing");
}

TEST_F(Windows, OneDirectionAloneIsJudgedByItsOwnNumbers) {
  client(kSyn, {~0U});
  for (uint32_t sent = 0; sent < 5'000'000; sent += 500'000) EXPECT_TRUE(client(kAck, {sent, sent}));
  for (const uint16_t flags : {+kAck, +kRst, kFin | kAck}) client(flags, {kFar});
  EXPECT_EQ(state(), "new");
  EXPECT_TRUE(client(kRst, {4'500'000}));
  EXPECT_EQ(state(), "closed");
}

TEST_F(Windows, WhatXdpHasCarriedGoesOnAndEndsWhenTheOtherEndAgrees) {
  open();
  carry();
  for (const uint16_t flags : {+kRst, kFin | kAck}) server(flags, {-kFar});
  EXPECT_TRUE(client(kAck, {kFar, kFar}));
  EXPECT_EQ(state(), "established");
  EXPECT_TRUE(server(kFin | kAck, {kFar + 100'000, kFar}));
  EXPECT_EQ(state(), "established");
  EXPECT_TRUE(client(kFin | kAck, {kFar, kFar + 100'001}));
  EXPECT_EQ(state(), "closed");
  // XDP may not have let go yet.
  open();
  EXPECT_TRUE(server(kAck, {kFar, kFar}));
}

TEST_F(Windows, AResizeLosesNoConnection) {
  open();
  gateway.reload(tracking("{match: {ct_state: invalid}, verdict: drop}", "{size: 99}"));
  EXPECT_TRUE(server(kAck, {100'000, 100'000}));
  EXPECT_FALSE(server(kRst, {kFar}));
}

TEST(Nat, AStraySegmentIsDroppedWhateverTheRulesSay) {
  Gateway gateway(
      tracking("{match: {ct_state: new}, actions: [{snat: 192.0.2.254}], verdict: tx}, {verdict: pass}"));
  gateway.send("10.0.0.2", "198.51.100.1", segment(9, 80, kSyn));
  gateway.send("198.51.100.1", "192.0.2.254", segment(80, 9, kSyn | kAck));
  EXPECT_EQ(gateway.send("198.51.100.1", "192.0.2.254", segment(80, 9, kAck, {1, 77})), "drop");
  EXPECT_EQ(gateway.send("10.0.0.2", "198.51.100.1", segment(9, 80, kAck, {1, 77})), "drop");
  EXPECT_EQ(gateway.dropped_for(DropCause::NatInvalid), 2);
}

}  // namespace
}  // namespace weir::test
