#include "weir/packet/icmp_quote.h"

#include <gtest/gtest.h>

#include <random>

#include "tests/support/frames.h"
#include "tests/support/parsed_frame.h"
#include "weir/packet/ipv6_extensions.h"

namespace weir::test {
namespace {

// Goes to the default source address of the quoted packet. The frame has no byte to spare, for the sanitizer.
class QuotingError {
 public:
  explicit QuotingError(const Layer& quoted, uint8_t type = 3, bool is_fragment = false) {
    const bool is_ipv6 = quoted.type == 0x86dd;
    Layer error = is_ipv6 ? icmpv6(type) : icmp(type);
    error.bytes += quoted.bytes;
    const Bytes frame =
        ethernet(is_ipv6 ? ipv6(is_fragment ? ipv6_fragment(0, true, error) : error,
                                {.src = "2001:db8::9", .dst = "2001:db8::1"})
                         : ipv4(error, {.src = "203.0.113.9",
                                        .dst = "192.0.2.1",
                                        .fragment = is_fragment ? uint16_t{0x2000} : uint16_t{0}}));
    frame_.assign(frame.begin(), frame.end());
    burst_.set_frame(0, frame_.data(), frame_.size(), frame_.size());
    Malformed cause = Malformed::No;
    EXPECT_EQ(parse_burst(burst_, 1, kAllWords, &cause), 0);
  }

  bool is_error() { return is_icmp_error(HeaderEditor(burst_, 0)); }
  std::optional<IcmpQuote> quote() { return read_icmp_quote(HeaderEditor(burst_, 0)); }

 private:
  std::vector<uint8_t> frame_;
  Burst burst_{};
};

TEST(IcmpQuote, EveryIcmpv6TypeBelow128IsAnError) {
  for (unsigned type = 0; type < 256; ++type) {
    EXPECT_EQ(QuotingError(ipv6(udp(1, 2)), type).is_error(), type < 128);
    EXPECT_EQ(QuotingError(ipv4(udp(1, 2)), type).is_error(),
              (type >= 3 && type <= 5) || type == 11 || type == 12);
  }
}

TEST(IcmpQuote, NeedsAnIpHeaderAndThenEightBytesForThePorts) {
  for (const Layer& whole : {ipv4(tcp(1, 2), {.options = Bytes(4, '\1')}), ipv6(authenticated(tcp(1, 2)))}) {
    const size_t headers = whole.bytes.size() - 20;
    for (size_t size = 0; size <= whole.bytes.size(); ++size) {
      const std::optional<IcmpQuote> quote = QuotingError({whole.type, whole.bytes.substr(0, size)}).quote();
      ASSERT_EQ(quote.has_value(), size >= (whole.type == 0x86dd ? 40 : 20));
      if (!quote) continue;
      EXPECT_EQ(quote->transport, size >= headers + 8 ? IcmpQuote::kNetwork + headers : 0);
      EXPECT_EQ(quote->end, IcmpQuote::kNetwork + size);
    }
  }
}

TEST(IcmpQuote, RefusesFragmentsOfErrorsAndQuotesOfStrangers) {
  for (const Layer& quoted : {ipv4(udp(1, 2)), ipv6(udp(1, 2))}) {
    EXPECT_TRUE(QuotingError(quoted).quote());
    EXPECT_FALSE(QuotingError(quoted, 3, true).quote());
  }
  EXPECT_FALSE(QuotingError(ipv4(udp(1, 2), {.src = "192.0.2.2"})).quote());
  EXPECT_FALSE(QuotingError(ipv6(udp(1, 2), {.src = "2001:db8::1:1"})).quote());
  EXPECT_FALSE(QuotingError({0x0800, ipv6(udp(1, 2)).bytes}).quote());
}

TEST(IcmpQuote, FindsTheTransportHeaderJustWhereTheParserDoes) {
  std::mt19937 random(3);
  unsigned found = 0;
  for (unsigned round = 0; round < 3000; ++round) {
    Layer inner = udp(1, 2);
    for (unsigned count = random() % 11; count > 0; --count) {
      const Layer choices[] = {extension(0, inner), extension(60, inner), source_route(inner),
                               authenticated(inner),
                               ipv6_fragment(random() % 3 == 0 ? 5 : 0, random() % 2 == 0, inner)};
      inner = choices[random() % std::size(choices)];
    }
    const ParsedFrame parsed(ethernet(ipv6(inner)));
    const IcmpQuote quote = QuotingError(ipv6(inner)).quote().value();
    ASSERT_EQ(quote.has_transport(), parsed.malformed() == Malformed::No && parsed[Field::DstPort]);
    if (!quote.has_transport()) continue;
    ++found;
    EXPECT_EQ(quote.protocol, IPPROTO_UDP);
    EXPECT_EQ(quote.transport - IcmpQuote::kNetwork, parsed.offsets().transport - parsed.offsets().network);
  }
  EXPECT_GT(found, 1000);
}

// RFC 8200 reassembles by the outer header, and RFC 6946 passes over one that splits nothing.
TEST(Extensions, TheFirstHeaderThatSplitsAPacketNamesIt) {
  const auto id_of = [](const Layer& inner) {
    const Bytes packet = ipv6(inner).bytes;
    return walk_extensions(reinterpret_cast<const uint8_t*>(packet.data()), packet.size()).fragment_id;
  };
  EXPECT_EQ(id_of(ipv6_fragment(0, true, ipv6_fragment(0, false, udp(1, 2), 8), 7)), 7);
  EXPECT_EQ(id_of(ipv6_fragment(9, false, ipv6_fragment(0, false, udp(1, 2), 8), 7)), 7);
  EXPECT_EQ(id_of(ipv6_fragment(0, false, ipv6_fragment(0, true, udp(1, 2), 8), 7)), 8);
  EXPECT_EQ(id_of(ipv6_fragment(0, false, ipv6_fragment(9, true, udp(1, 2), 8), 7)), 8);
}

}  // namespace
}  // namespace weir::test
