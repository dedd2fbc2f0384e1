#include <gmock/gmock.h>

#include <numeric>
#include <random>

#include "tests/modules/flowspec/messages.h"
#include "weir/modules/flowspec/receiver/ranking.h"
#include "weir/modules/flowspec/receiver/session.h"

namespace weir::test {
namespace {

using flowspec::Afi;
using flowspec::BgpError;
using flowspec::Fault;
using testing::ElementsAre;
using testing::IsEmpty;

flowspec::Nlri flow4(std::string_view hex) { return flowspec::make_nlri(Afi::Ipv4, from_hex(hex)); }
flowspec::Nlri flow6(std::string_view hex) { return flowspec::make_nlri(Afi::Ipv6, from_hex(hex)); }

TEST(Flow, ReadsTheExamplesOfTheRfcs) {
  using flowspec::flow_text;
  EXPECT_EQ(flow_text(flow4("0118c00002038106048119")), "dst 192.0.2.0/24 proto tcp port 25");
  EXPECT_EQ(flow_text(flow4("0118c000020218cb0071040389458b911f90")),
            "dst 192.0.2.0/24 src 203.0.113.0/24 port 137..139,8080");
  EXPECT_EQ(flow_text(flow4("0120c00002010c8005")),
            "dst 192.0.2.1/32 fragment (dont-fragment|first-fragment)");
  EXPECT_EQ(flow_text(flow6("01200020010db8026840123456789a038106")),
            "dst 2001:db8::/32 src ::1234:5678:9a00:0/64-104 proto tcp");
  EXPECT_EQ(flow_text(flow6("01200020010db80268412468acf134")),
            "dst 2001:db8::/32 src ::1234:5678:9a00:0/65-104");
  EXPECT_EQ(flow_text(flow4("090102c2100a920190")), "ipv4 tcp-flags syn&!ack length >400");
}

TEST(Flow, RefusesWhatIsMalformed) {
  for (const char* hex : {"", "00", "0d8101", "0121c000020100", "0118c000", "030106", "0391", "038106038111",
                          "0481190381", "09a100000002", "0b910001", "0c910001"})
    EXPECT_THROW(flowspec::Flow{flow4(hex)}, InputError) << hex;
  for (const char* hex : {"018100", "012020", "0e8101"})
    EXPECT_THROW(flowspec::Flow{flow6(hex)}, InputError) << hex;
}

TEST(Flow, IgnoresReservedBitsAndPadding) {
  EXPECT_EQ(flowspec::flow_text(flow4("0114c612ff03c9060b81ca0c8df2")),
            "dst 198.18.240.0/20 proto tcp dscp 10 fragment is-fragment");
  EXPECT_EQ(flowspec::flow_text(flow6("0c8103")), "ipv6 fragment is-fragment");
}

flowspec::Update read_attributes(const Bytes& attributes) {
  return flowspec::read_update(update_body(attributes), true);
}

std::string actions_of(const Bytes& attributes) {
  return read_attributes(mp_reach(with_length(to_host(1))) + mandatory_attributes() + attributes)
      .actions.text();
}

TEST(Update, ReadsEveryAction) {
  const auto rate = [](uint64_t type, float value) { return type << 48 | std::bit_cast<uint32_t>(value); };
  const std::pair<std::vector<uint64_t>, std::string> cases[] = {
      {{0x0002fde800000001}, "accept"},
      {{rate(0x8006, 0)}, "discard"},
      {{rate(0x800c, -5), 0x8007000000000003}, "discard, sample"},
      {{rate(0x8006, 2000), rate(0x8006, 1000), rate(0x800c, 2.5)}, "rate 8000 bps, rate 2.5 pps"},
      {{0x80090000000000ca, 0x80070000000000fd}, "mark 10, go on"},
      {{0x8008fde800010000}, "redirect 65000:65536"},
      {{0x8108c00002010007}, "redirect 192.0.2.1:7"},
      {{0x8208fa56ea000007}, "redirect 4200000000:7"},
      {{0x0800000000000000}, "redirect next-hop"}};
  for (const auto& [communities, text] : cases)
    EXPECT_EQ(actions_of(extended_communities(communities)), text);
  EXPECT_EQ(actions_of(path_attribute(0xc0, 25, from_hex("000d20010db80000000000000000000000010009"))),
            "redirect [2001:db8::1]:9");
  EXPECT_EQ(actions_of(extended_communities({kDiscardCommunity}) + path_attribute(0xc0, 16, "x")), "discard")
      << "a repeat is discarded";
}

TEST(Update, TreatsADamagedAttributeAsAWithdrawal) {
  const Bytes reach = mp_reach(with_length(to_host(1)));
  std::vector<Bytes> cases = {reach + from_hex("400200"), reach + from_hex("40010100")};
  for (const char* hex :
       {"40010103", "c0010100", "4002020200", "40020302010a", "40020609010000fde8", "400303000000",
        "80040100", "40050100", "c00800", "c00803000000", "80090100", "800a00", "c0100780060000000000",
        "c01000", "4010088006000000000000", "c01008800600007fc00000", "c0190100", "c0200400000000"})
    cases.push_back(from_hex(hex) + reach + mandatory_attributes());
  for (const char* tail : {"c0", "d06300", "c0630500"})
    cases.push_back(reach + mandatory_attributes() + from_hex(tail));
  for (const Bytes& attributes : cases) {
    const flowspec::Update update = read_attributes(attributes);
    EXPECT_THAT(update.announced, IsEmpty()) << flowspec::hex_text(attributes);
    EXPECT_THAT(update.withdrawn, ElementsAre('\1' + to_host(1)));
    EXPECT_NE(update.damage, "");
  }
}

TEST(Update, KeepsRoutesWhoseDamageCannotMatter) {
  for (const char* hex : {"40060100", "c00706fde8c0000201", "c06302abcd"}) {
    const flowspec::Update update = read_attributes(from_hex(hex) + mandatory_attributes() +
                                                    mp_reach(with_length(to_host(1)) + with_length("\x63")));
    EXPECT_THAT(update.announced, ElementsAre('\1' + to_host(1), "\1\x63")) << hex;
  }
}

template <class Action>
std::optional<Fault> fault_of(Action action) {
  try {
    action();
  } catch (const BgpError& error) {
    return error.fault();
  }
  return std::nullopt;
}

TEST(Update, EndsTheSessionIfItsRoutesCannotBeFound) {
  const Bytes reach = mp_reach(with_length(to_host(1)));
  const std::pair<Bytes, Fault> cases[] = {
      {from_hex("00050000"), Fault::BadAttributeList},
      {from_hex("00000009"), Fault::BadAttributeList},
      {from_hex("0001210000"), Fault::BadNetworkField},
      {from_hex("0000000018c0"), Fault::BadNetworkField},
      {update_body(reach + reach), Fault::BadAttributeList},
      {update_body(reach.substr(0, reach.size() - 1)), Fault::BadAttributeList},
      {update_body(from_hex("c063ff") + reach), Fault::BadAttributeList},
      {update_body(mp_unreach(with_length(to_host(1))) + from_hex("40010109")), Fault::BadAttributeList},
      {update_body(mp_reach("\x09" + to_host(1))), Fault::BadOptionalAttribute},
      {update_body(path_attribute(0x80, 15, from_hex("0001"))), Fault::BadOptionalAttribute},
      {update_body('\xd0' + reach.substr(1)), Fault::BadAttributeFlags},
      {update_body(reach + from_hex("406300")), Fault::UnknownWellKnown}};
  for (const auto& each : cases)
    EXPECT_EQ(fault_of([&] { flowspec::read_update(each.first, true); }), each.second)
        << flowspec::hex_text(each.first);
}

struct HeardSession {
  flowspec::Time start;
  size_t routes = 0;
  flowspec::Session session{
      {},
      {.established = [] {},
       .update = [this](const flowspec::Update& update, ByteView) { routes += update.announced.size(); },
       .refresh = [](flowspec::Family) {}},
      start};
};

TEST(Session, TakesItsPeersAsAndAnyCutOfTheStream) {
  HeardSession heard;
  for (const char& byte : bgp_greeting() + announcement(to_host(1)) + announcement(to_host(2)))
    heard.session.receive({&byte, 1}, heard.start);
  EXPECT_EQ(heard.routes, 2);
  const ByteView sent = heard.session.outbox();
  EXPECT_EQ(flowspec::Open::read(sent.substr(19, load_be16(&sent[16]) - 19)).as, 4'200'000'000);
}

TEST(Session, KeepsAliveAndEndsAtTheHoldTime) {
  using std::chrono::seconds;
  HeardSession heard;
  heard.session.receive(bgp_greeting(9), heard.start);
  heard.session.outbox().clear();
  heard.session.keep_time(heard.start + seconds(3));
  EXPECT_EQ(heard.session.outbox(), bgp_message(4));
  heard.session.receive(bgp_message(4), heard.start + seconds(8));
  heard.session.keep_time(heard.start + seconds(16));
  EXPECT_EQ(fault_of([&] { heard.session.keep_time(heard.start + seconds(18)); }), Fault::HoldTimerExpired);
}

TEST(Session, RefusesWhatIsNotItsProtocol) {
  const std::pair<Bytes, Fault> cases[] = {
      {"GET / HTTP/1.1\r\nHost: a\r\n", Fault::NotSynchronized},
      {bgp_message(9), Fault::BadType},
      {bgp_message(4, "x"), Fault::BadLength},
      {bgp_greeting() + bgp_message(2, Bytes(5000, '\0')), Fault::BadLength},
      {announcement(to_host(1)), Fault::UnexpectedMessage},
      {bgp_greeting() + bgp_greeting(), Fault::UnexpectedMessage},
      {bgp_greeting(2), Fault::BadHoldTime},
      {bgp_message(1, from_hex("03fde8005ac000020100")), Fault::BadVersion},
      {bgp_message(1, from_hex("04fde8005ac000020100")), Fault::MissingCapability}};
  for (const auto& each : cases) {
    HeardSession heard;
    EXPECT_EQ(fault_of([&] { heard.session.receive(each.first, heard.start); }), each.second);
  }
}

TEST(Ranking, KeepsTheOrderAndSeldomMovesAKey) {
  constexpr unsigned kKeys = 4000;
  for (const std::string_view arrival : {"random", "rising", "falling", "into one gap"}) {
    std::vector<Bytes> keys;
    for (unsigned i = 0; i < kKeys; ++i) keys.push_back(big_endian(i, 2));
    std::vector<unsigned> turns(kKeys);
    std::iota(turns.begin(), turns.end(), 0);
    if (arrival == "random") std::shuffle(turns.begin(), turns.end(), std::mt19937(1));
    if (arrival == "falling") std::ranges::reverse(turns);
    if (arrival == "into one gap") std::ranges::rotate(turns, turns.end() - 1);

    // As crowded as priorities get.
    flowspec::Ranking ranking(100, 100 + 8 * kKeys);
    std::vector<uint32_t> numbers(kKeys);
    std::vector<uint32_t> told(kKeys);
    size_t moves = 0;
    for (const unsigned i : turns) {
      ranking.add(keys[i], numbers[i]);
      ranking.settle([&](ByteView key) {
        told[load_be16(key.data())] = numbers[load_be16(key.data())];
        ++moves;
      });
    }
    EXPECT_EQ(told, numbers);
    EXPECT_EQ(std::ranges::adjacent_find(numbers, std::greater_equal()), numbers.end()) << arrival;
    EXPECT_GT(numbers.front(), 100);
    EXPECT_LT(numbers.back(), 100 + 8 * kKeys);
    EXPECT_LT(moves, kKeys * (arrival == "random" ? 3 : 60)) << arrival;
  }
}

}  // namespace
}  // namespace weir::test
