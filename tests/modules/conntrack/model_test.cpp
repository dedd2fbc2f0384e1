// Random traffic through a NAT firewall, beside a list of connections that is searched from end to end.
#include <list>
#include <random>

#include "tests/modules/conntrack/gateway.h"
#include "weir/modules/conntrack/tracking.h"

namespace weir::test {
namespace {

constexpr unsigned kModelBudget = 6;
constexpr uint16_t kFirstPublicPort = 100;
constexpr uint16_t kPublicPorts = 5;

struct ModelConnection {
  bool tcp;
  std::string client, server;
  uint16_t port, public_port = 0;
  uint64_t number = 0, last_seen = 0;
  bool answered = false, confirmed = false;
  bool fin[2] = {}, reset[2] = {};

  bool is_closed() const { return reset[0] || reset[1] || (fin[0] && fin[1]); }
  uint64_t timeout() const {
    if (!tcp) return answered ? 180 : 30;
    return is_closed() ? 30 : !confirmed ? 60 : fin[0] || fin[1] ? 120 : 400;
  }
  void see(bool reply, uint16_t flags, uint64_t now) {
    last_seen = now;
    answered = answered || reply;
    if (!tcp) confirmed = answered;
    if (flags == kRst) reset[reply] = true;
    if ((flags & kAck) == 0) return;
    if (flags == (kSyn | kAck)) fin[0] = fin[1] = reset[0] = false;
    reset[reply] = false;
    fin[reply] = fin[reply] || (flags & kFin) != 0;
    confirmed = confirmed || (answered && !reply);
  }
};

class NatModel : public testing::TestWithParam<unsigned> {
 protected:
  unsigned pick(unsigned count) { return random_() % count; }
  template <class Holds>
  auto find(Holds holds) {
    return std::find_if(connections_.begin(), connections_.end(), holds);
  }
  auto find_public(const ModelConnection& like, uint16_t port) {
    return find(
        [&](auto& c) { return c.tcp == like.tcp && c.server == like.server && c.public_port == port; });
  }
  static Layer packet(bool tcp, const std::string& src, uint16_t from, const std::string& dst, uint16_t to,
                      uint16_t flags) {
    return ip_packet(src, dst, tcp ? segment(from, to, flags) : udp(from, to));
  }

  void send_inward(const ModelConnection& like, uint16_t flags) {
    const uint16_t port = kFirstPublicPort + pick(kPublicPorts);
    const auto known = find_public(like, port);
    // Only a SYN-ACK tells the sequence number, so any other answer waits for one.
    if (known != connections_.end() && like.tcp && !known->answered) flags = kSyn | kAck;
    // What a SYN does to a confirmed connection is the matter of window_test.cpp.
    if (known != connections_.end() && known->confirmed && (flags & kSyn) != 0) flags = kAck;
    const std::string state = gateway_.send(packet(like.tcp, like.server, 7, "192.0.2.254", port, flags));
    ASSERT_EQ(state, known == connections_.end() ? "drop" : "est+rpl");
    if (known == connections_.end()) return;
    ASSERT_EQ(gateway_.out, ethernet(packet(like.tcp, like.server, 7, known->client, known->port, flags)));
    known->see(true, flags, now_);
  }

  void send_outward(ModelConnection like, uint16_t flags) {
    auto known = find([&](auto& c) {
      return c.tcp == like.tcp && c.server == like.server && c.client == like.client && c.port == like.port;
    });
    if (known != connections_.end() && known->answered && !known->is_closed() && flags == kSyn) flags = kAck;
    const std::string state = gateway_.send(packet(like.tcp, like.client, like.port, like.server, 7, flags));
    if (known != connections_.end() && flags == kSyn && known->is_closed()) {
      connections_.erase(known);
      known = connections_.end();
    }
    if (known == connections_.end()) {
      const auto taken = std::count_if(connections_.begin(), connections_.end(),
                                       [&](auto& c) { return c.tcp == like.tcp && c.server == like.server; });
      if (taken == kPublicPorts || (like.tcp && flags != kSyn)) {
        ASSERT_EQ(state, "drop");
        return;
      }
      like.public_port = load_be16(gateway_.out.data() + 34);
      ASSERT_LT(static_cast<uint16_t>(like.public_port - kFirstPublicPort), kPublicPorts);
      ASSERT_TRUE(find_public(like, like.public_port) == connections_.end());
      like.number = ++created_;
      connections_.remove_if([&](auto& c) { return !c.confirmed && c.number + kModelBudget <= created_; });
      known = connections_.insert(connections_.end(), like);
    }
    ASSERT_EQ(state, known->answered ? "est" : "new");
    ASSERT_EQ(gateway_.out,
              ethernet(packet(like.tcp, "192.0.2.254", known->public_port, like.server, 7, flags)));
    known->see(false, flags, now_);
  }

  // The flow cache must notice what a look-up changes.
  Gateway gateway_{
      (GetParam() % 2 == 0 ? "flow_cache: on\n" : "flow_cache: off\n") +
      tracking("{match: {ct_state: established}, verdict: tx}, {match: {src_ip: 10.0.0.0/8}, "
               "actions: [{snat: {ip: 192.0.2.254, port: 100-104}}], verdict: tx}, {verdict: drop}",
               "{size: 32, budget: 6, tcp_pickup: false, timeouts: {tcp_opening: 60, "
               "tcp_established: 400, tcp_closing: 120, tcp_closed: 30, unanswered: 30, udp: 180}}")};
  std::mt19937 random_{GetParam()};
  std::list<ModelConnection> connections_;
  uint64_t now_ = 0, created_ = 0;
};

TEST_P(NatModel, Agrees) {
  constexpr uint16_t kFlags[] = {kSyn, kSyn, kAck, kAck, kAck, kFin | kAck, kRst};
  for (unsigned step = 0; step < 10'000 && !HasFailure(); ++step) {
    SCOPED_TRACE(step);
    now_ += pick(200) == 0 ? pick(300) : pick(2);
    gateway_.nanoseconds = now_ * kSecond;
    connections_.remove_if([&](auto& c) { return now_ > c.last_seen + c.timeout(); });
    const ModelConnection like{pick(3) != 0, "10.0.0." + std::to_string(pick(3)),
                               "198.51.100." + std::to_string(pick(2)), static_cast<uint16_t>(99 + pick(3))};
    const uint16_t flags = like.tcp ? kFlags[pick(7)] : 0;
    pick(3) != 0 ? send_outward(like, flags) : send_inward(like, flags == kSyn ? kSyn | kAck : flags);
  }
  gateway_.policy.part<conntrack::Tracking>().connections()->expire_all();
  const conntrack::Figures figures = gateway_.figures();
  EXPECT_EQ(figures.connections, connections_.size());
  EXPECT_EQ(figures.created, created_);
  EXPECT_GT(std::min({figures.evicted, figures.expired, gateway_.dropped_for(DropCause::NoNatPort)}), 10);
}

INSTANTIATE_TEST_SUITE_P(Seeds, NatModel, testing::Values(1, 2));

}  // namespace
}  // namespace weir::test
