// Random sessions with loss, reordering and forgeries, through Linux's tracker and NAT and through weir's.
#include <deque>
#include <map>
#include <random>
#include <set>

#include "tests/modules/conntrack/live/two_gateways.h"

namespace weir::test {
namespace {

// One end of a TCP connection. Its numbers count from the first after each SYN.
struct TcpEnd {
  uint32_t first = 0;
  uint16_t window = 0;
  std::optional<uint8_t> scale;
  uint32_t wide_window = 0;
  uint32_t sent = 0, acked = 0, may_send = 0, received = 0;
  std::map<uint32_t, uint32_t> ahead;  // what has come out of order
};

struct InFlight {
  bool from_server;
  uint16_t flags;
  Numbers numbers;
};

class BesideLinux : public TwoGateways {
 protected:
  unsigned pick(unsigned count) { return random_() % count; }
  bool chance(unsigned percent) { return pick(100) < percent; }

  void begin_session(unsigned number) {
    random_.seed(number);
    at_ = &kBothFamilies[pick(2)];
    outward_ = chance(60);
    port_ = 2000 + number;
  }
  bool goes_out(bool from_server) const { return outward_ != from_server; }
  template <class Make>
  Layer packet(bool from_server, Make make) const {
    const uint16_t service = outward_ ? 443 : from_server ? 8080 : 80;
    const Layer inner = from_server ? make(service, port_) : make(port_, service);
    return goes_out(from_server) ? ip_packet(at_->inside, at_->remote, inner)
                                 : ip_packet(at_->remote, at_->outside, inner);
  }

  // Whether each let it through. Where both do, they must agree on every byte.
  std::pair<bool, bool> offer(const InFlight& flight) {
    Numbers numbers = flight.numbers;
    numbers.sequence += ends_[flight.from_server].first;
    numbers.acknowledged =
        (flight.flags & kAck) != 0 ? numbers.acknowledged + ends_[!flight.from_server].first : 0;
    const Passed passed =
        send(*at_, goes_out(flight.from_server), {packet(flight.from_server, [&](uint16_t from, uint16_t to) {
          return segment(from, to, flight.flags, numbers);
        })});
    if (!passed.by_linux.empty() && !passed.by_weir.empty()) {
      EXPECT_EQ(passed.by_weir, passed.by_linux);
    }
    story_ += fmt::format("{} flags {:#x} seq {} ack {} size {}: linux {} weir {}\n",
                          flight.from_server ? "server" : "client", flight.flags,
                          static_cast<int32_t>(flight.numbers.sequence),
                          static_cast<int32_t>(flight.numbers.acknowledged), numbers.size,
                          passed.by_linux.size(), passed.by_weir.size());
    return {!passed.by_linux.empty(), !passed.by_weir.empty()};
  }

  // The one difference: weir drops what is more than a window late, which Linux passes and ignores.
  bool offer_real(const InFlight& flight) {
    const TcpEnd &sender = ends_[flight.from_server], &receiver = ends_[!flight.from_server];
    const bool is_late =
        (flight.flags & kSyn) == 0 &&
        (flight.numbers.sequence + flight.numbers.size + receiver.wide_window < receiver.received ||
         flight.numbers.acknowledged + 66000 < sender.received);
    const auto [by_linux, by_weir] = offer(flight);
    EXPECT_TRUE(by_weir == by_linux || (is_late && !by_weir)) << story_;
    ++(by_weir ? real_passed_ : real_dropped_);
    return by_weir;
  }

  // False if Linux has let a forgery end or restart the handshake, which weir does not.
  bool forge(bool opening, bool answered = true) {
    constexpr uint16_t kFlags[] = {kRst, kRst | kAck, kFin | kAck, kAck, kSyn | kAck,
                                   kSyn, kSyn | kFin, kFin,        0};
    const bool from_server = chance(50);
    const TcpEnd& sender = ends_[from_server];
    const auto far = [&] { return 0x1000'0000 + pick(0xe000'0000); };
    InFlight forgery{
        from_server, kFlags[pick(std::size(kFlags))], {far(), chance(50) ? far() : sender.received}};
    // A forger may know one number, but not both.
    if ((forgery.flags & ~kFin) == kAck && chance(30)) forgery.numbers = {sender.sent, far()};
    const auto [by_linux, by_weir] = offer(forgery);
    // weir may see only one direction, so until the answer it leaves the client's segments to the rules, as
    // new.
    EXPECT_TRUE(by_linux || !by_weir || (!answered && !from_server && last_state == "new")) << story_;
    forged_passed_[0] += by_linux ? 1 : 0;
    forged_passed_[1] += by_weir ? 1 : 0;
    return !opening || !by_linux;
  }

  bool shake_hands() {
    for (TcpEnd& end : ends_) {
      end = {.first = chance(20) ? 0 - pick(5000) : static_cast<uint32_t>(random_()),
             .window = static_cast<uint16_t>(chance(50) ? 3000 : 65535)};
      if (chance(75)) end.scale = pick(8);
    }
    if (!ends_[0].scale) ends_[1].scale.reset();
    for (const bool server : {false, true}) {
      TcpEnd& end = ends_[server];
      end.wide_window = end.window << (ends_[1].scale ? *end.scale : 0);
      ends_[!server].may_send = end.window;
      const Bytes options = from_hex("01010402") + (end.scale ? scale_option(*end.scale) : "");
      do {
        offer_real(
            {server, static_cast<uint16_t>(server ? kSyn | kAck : kSyn), {~0U, 0, end.window, 0, options}});
      } while (chance(20));
      if (chance(15) && !forge(true, server)) return false;
    }
    return offer_real(from(false, kAck, 0, 0));
  }

  InFlight from(bool server, uint16_t flags, uint32_t sequence, size_t size) const {
    const TcpEnd& end = ends_[server];
    const uint32_t base = ends_[!server].first;
    const Bytes sack = end.ahead.empty()
                           ? ""
                           : sack_option(base + end.ahead.rbegin()->first, base + end.ahead.rbegin()->second);
    return {server, flags, {sequence, end.received, end.window, size, sack}};
  }

  void receive(const InFlight& flight) {
    TcpEnd& end = ends_[!flight.from_server];
    const Numbers& numbers = flight.numbers;
    end.acked = std::max(end.acked, numbers.acknowledged);
    end.may_send = std::max(end.may_send, numbers.acknowledged + ends_[flight.from_server].wide_window);
    if (numbers.size == 0) return;
    uint32_t& block = end.ahead[numbers.sequence];
    block = std::max<uint32_t>(block, numbers.sequence + numbers.size);
    for (; !end.ahead.empty() && end.ahead.begin()->first <= end.received; end.ahead.erase(end.ahead.begin()))
      end.received = std::max(end.received, end.ahead.begin()->second);
    queue_.push_back(from(!flight.from_server, kAck, end.sent, 0));
  }

  // Segments are lost on both sides of the gateway, overtake each other, and come twice.
  void deliver_one() {
    const auto place = queue_.begin() + pick(std::min<size_t>(queue_.size(), chance(90) ? 3 : 30));
    const InFlight flight = *place;
    queue_.erase(place);
    if (chance(5)) queue_.push_back(flight);
    if (chance(95) && offer_real(flight) && chance(95)) receive(flight);
  }

  void run_tcp_session() {
    story_.clear();
    queue_.clear();
    if (!shake_hands()) return;
    for (unsigned step = 0; step < 250 && !HasFailure(); ++step) {
      const bool server = chance(70);
      TcpEnd& end = ends_[server];
      if (chance(8)) {
        forge(false);
      } else if (chance(8) && end.acked < end.sent) {
        queue_.push_back(from(server, kAck, end.acked, std::min(1200U, end.sent - end.acked)));
      } else if (chance(35) && end.sent < end.may_send) {
        queue_.push_back(from(server, kAck, end.sent, std::min(1 + pick(1200), end.may_send - end.sent)));
        end.sent += queue_.back().numbers.size;
      } else if (!queue_.empty()) {
        deliver_one();
      }
    }
    if (!HasFailure()) close();
  }

  void close() {
    for (const bool server : {false, true}) {
      for (TcpEnd& end = ends_[server]; end.acked < end.sent && !HasFailure();) {
        queue_ = {from(server, kAck, end.acked, std::min(1200U, end.sent - end.acked))};
        for (; !queue_.empty(); queue_.pop_front()) {
          if (offer_real(queue_.front())) receive(queue_.front());
        }
      }
    }
    const size_t closed = count_closed();
    const bool server = chance(50);
    if (chance(30)) {
      EXPECT_TRUE(offer_real(from(server, kRst | kAck, ends_[server].sent, 0)));
    } else {
      for (const bool side : {server, !server}) {
        EXPECT_TRUE(offer_real(from(side, kFin | kAck, ends_[side].sent++, 0)));
        ++ends_[!side].received;
        EXPECT_TRUE(offer_real(from(!side, kAck, ends_[!side].sent, 0)));
      }
    }
    EXPECT_EQ(count_closed(), closed + 1) << story_;
  }

  size_t count_closed() const {
    size_t count = 0;
    gateway.connections().for_each(
        [&](const conntrack::Connection& each) { count += conntrack::is_closed(each.progress); });
    return count;
  }

  std::mt19937 random_;
  const Addresses* at_ = nullptr;
  bool outward_ = true;  // the client is inside
  uint16_t port_ = 0;
  TcpEnd ends_[2];
  std::deque<InFlight> queue_;
  std::string story_;
  unsigned real_passed_ = 0, real_dropped_ = 0, forged_passed_[2] = {};
};

unsigned session_count() {
  const char* const chosen = std::getenv("WEIR_TEST_SESSIONS");
  return chosen != nullptr ? std::atoi(chosen) : 300;
}

TEST_F(BesideLinux, TcpFaresAlikeOrMoreStrictly) {
  for (unsigned session = 0; session < session_count() && !HasFailure(); ++session) {
    SCOPED_TRACE(session);
    begin_session(session);
    run_tcp_session();
  }
  EXPECT_GT(real_passed_, 50 * session_count());
  EXPECT_LT(real_dropped_, real_passed_ / 50);
  fmt::print("real: {} passed, {} dropped; forged: Linux passed {}, weir {}\n", real_passed_, real_dropped_,
             forged_passed_[0], forged_passed_[1]);
}

// Either end may speak first, and may complain of any datagram, or of one that never was.
TEST_F(BesideLinux, DatagramsPingsAndErrorsFareAlike) {
  unsigned passed_count = 0, dropped_count = 0;
  for (unsigned session = 0; session < session_count() && !HasFailure(); ++session) {
    begin_session(session);
    const bool pings = outward_ && chance(30);
    // A datagram that is sent out first opens another connection, whose port each may choose as it likes.
    bool may_answer = outward_;
    for (unsigned step = 0; step < 12; ++step) {
      SCOPED_TRACE(fmt::format("session {}, step {}", session, step));
      const bool from_server = may_answer && chance(50);
      may_answer = true;
      bool out = goes_out(from_server);
      const Layer datagram = packet(from_server, [&](uint16_t from, uint16_t to) {
        Layer echo = at_->ipv6 ? icmpv6(from_server ? 129 : 128) : icmp(from_server ? 0 : 8);
        echo.bytes.replace(4, 2, big_endian(port_ + (!out && chance(20) ? 30000 : 0), 2));
        return pings ? echo : udp(from + (outward_ && !out && chance(20) ? 1 : 0), to, Bytes(pick(99), 'x'));
      });
      Passed passed = send(*at_, out, {datagram});
      ASSERT_EQ(passed.by_weir, passed.by_linux);
      ++(passed.by_weir.empty() ? dropped_count : passed_count);
      if (passed.by_weir.empty() || chance(60)) continue;
      Layer error = at_->ipv6 ? icmpv6(1, 4) : icmp(3, 3);
      error.bytes += passed.by_weir[0];
      if (chance(30)) error.bytes[8 + (at_->ipv6 ? 40 : 20) + (pings ? 4 : 0)] ^= 0x40;
      out = !out;
      passed = send(
          *at_, out,
          {out ? ip_packet(at_->inside, at_->remote, error) : ip_packet(at_->remote, at_->outside, error)});
      ASSERT_EQ(passed.by_weir, passed.by_linux);
      ++(passed.by_weir.empty() ? dropped_count : passed_count);
    }
  }
  EXPECT_GT(std::min(passed_count, dropped_count), session_count());
}

// Cuts an IP packet without options into pieces of 400 bytes.
std::vector<Layer> cut_up(const Layer& whole, bool ipv6, uint16_t id) {
  const size_t header = ipv6 ? 40 : 20;
  std::vector<Layer> pieces;
  for (size_t at = 0; header + at < whole.bytes.size(); at += 400) {
    const bool more = header + at + 400 < whole.bytes.size();
    const Bytes data = whole.bytes.substr(header + at, 400);
    Bytes bytes = whole.bytes.substr(0, header) +
                  (ipv6 ? ipv6_fragment(at / 8, more, {IPPROTO_UDP, data}, id).bytes : data);
    if (ipv6) {
      bytes.replace(4, 3, big_endian(bytes.size() - header, 2) + big_endian(IPPROTO_FRAGMENT, 1));
    } else {
      bytes.replace(
          2, 6,
          big_endian(bytes.size(), 2) + big_endian(id, 2) + big_endian((more ? 0x2000 : 0) | at / 8, 2));
      seal_ipv4_header(reinterpret_cast<uint8_t*>(bytes.data()));
    }
    pieces.push_back({whole.type, bytes});
  }
  return pieces;
}

// The addresses and the datagram that a receiver makes of these packets; empty if it cannot.
Bytes put_together(const std::vector<Bytes>& packets, bool ipv6) {
  std::map<size_t, std::pair<Bytes, bool>> pieces;
  std::set<Bytes> addresses;
  for (const Bytes& packet : packets) {
    const bool has_header = ipv6 && packet[6] == IPPROTO_FRAGMENT;
    const unsigned place = !ipv6 || has_header ? load_be16(packet.data() + (ipv6 ? 42 : 6)) : 0;
    pieces[ipv6 ? place & ~7U : (place & 0x1fff) * 8] = {packet.substr(has_header ? 48
                                                                       : ipv6     ? 40
                                                                                  : 20),
                                                         (place & (ipv6 ? 1 : 0x2000)) != 0};
    addresses.insert(ipv6 ? packet.substr(8, 32) : packet.substr(12, 8));
  }
  EXPECT_LE(addresses.size(), 1);
  Bytes datagram;
  for (const auto& [offset, piece] : pieces) {
    if (offset != datagram.size()) break;
    datagram += piece.first;
    if (!piece.second) return *addresses.begin() + datagram;
  }
  return {};
}

// Linux sends nothing until it has every piece, and weir sends each as soon as it may.
TEST_F(BesideLinux, FragmentsInAnyOrderMakeTheSameDatagrams) {
  unsigned whole_count = 0, lost_count = 0;
  uint16_t id = 0;
  for (unsigned session = 0; session < session_count() / 10 && !HasFailure(); ++session) {
    begin_session(session);
    for (unsigned step = 0; step < 8; ++step) {
      SCOPED_TRACE(fmt::format("session {}, step {}", session, step));
      const bool from_server = step > 0 && chance(50);
      const bool is_stranger = from_server && outward_ && chance(25);
      const Layer datagram = packet(from_server, [&](uint16_t from, uint16_t to) {
        return udp(from + (is_stranger ? 1 : 0), to, Bytes(900 + pick(2000), static_cast<char>('a' + step)));
      });
      std::vector<Layer> pieces = cut_up(datagram, at_->ipv6, ++id);
      std::ranges::shuffle(pieces, random_);
      if (step > 0 && chance(20)) pieces.pop_back();
      const Passed passed = send(*at_, goes_out(from_server), pieces);
      const Bytes received = put_together(passed.by_weir, at_->ipv6);
      ASSERT_EQ(received, put_together(passed.by_linux, at_->ipv6));
      EXPECT_TRUE(!is_stranger || passed.by_weir.empty());
      ++(received.empty() ? lost_count : whole_count);
    }
  }
  EXPECT_GT(std::min(whole_count, lost_count), session_count() / 20);
}

}  // namespace
}  // namespace weir::test
