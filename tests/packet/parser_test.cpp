#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <random>
#include <set>

#include "tests/support/flower_model.h"
#include "tests/support/frame_zoo.h"
#include "tests/support/frames.h"
#include "tests/support/parsed_frame.h"
#include "weir/packet/encapsulation.h"

namespace weir::test {
namespace {

Bytes with_byte(Bytes frame, size_t at, uint8_t value) {
  return frame.replace(at, 1, 1, static_cast<char>(value));
}

Layer behind_options(unsigned count, Layer inner) {
  while (count-- > 0) inner = extension(60, inner);
  return inner;
}

Layer behind_labels(unsigned count, Layer inner) {
  while (count-- > 0) inner = mpls(16 + count, inner);
  return inner;
}

// Parses frames that end just before an unreadable page, so that a read past the end faults in any build.
class GuardedParser {
 public:
  GuardedParser() { mprotect(pages_ + page_size_, page_size_, PROT_NONE); }
  ~GuardedParser() { munmap(pages_, 2 * page_size_); }

  // Also checks that leaving out the rare words, or parsing from the heap, gives the same result.
  Malformed parse(ByteView frame, size_t wire_length) {
    uint8_t* const start = pages_ + page_size_ - frame.size();
    std::copy(frame.begin(), frame.end(), start);
    burst_.set_frame(0, start, frame.size(), wire_length);
    Malformed cause = Malformed::No;
    Malformed lean_cause = Malformed::No;
    parse_burst(burst_, 1, kAllWords, &cause);
    const uint32_t tag = burst_.key.word[kWordTag][0];
    parse_burst(burst_, 1, 0, &lean_cause);
    EXPECT_EQ(lean_cause, cause);
    EXPECT_EQ(burst_.key.word[kWordTag][0], tag);
    EXPECT_EQ(ParsedFrame(frame, wire_length).malformed(), cause);
    return cause;
  }

 private:
  Burst burst_{};
  const size_t page_size_ = sysconf(_SC_PAGESIZE);
  uint8_t* const pages_ = static_cast<uint8_t*>(
      mmap(nullptr, 2 * page_size_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
};

TEST(Parser, ReadsEveryFieldOfTaggedTcp) {
  const ParsedFrame frame(
      ethernet(ipv4(tcp(1024, 80, 0x112), {.tos = 0xb8, .ttl = 7, .options = from_hex("01010100")}),
               {.dst = 0x0a0b0c0d0e0f, .src = 0x010203040506, .vlans = {0xa0c8, 0x2064}}));
  const std::pair<Field, uint64_t> expected[] = {{Field::DstMac, 0x0a0b0c0d0e0f},
                                                 {Field::SrcMac, 0x010203040506},
                                                 {Field::EthType, 0x0800},
                                                 {Field::VlanId, 200},
                                                 {Field::VlanPrio, 5},
                                                 {Field::CvlanId, 100},
                                                 {Field::SrcIp, 0xc0000201},
                                                 {Field::DstIp, 0xc6336401},
                                                 {Field::IpProto, 6},
                                                 {Field::IpTos, 0xb8},
                                                 {Field::IpTtl, 7},
                                                 {Field::IpFlags, 0},
                                                 {Field::SrcPort, 1024},
                                                 {Field::DstPort, 80},
                                                 {Field::TcpFlags, 0x112},
                                                 {Field::PktLen, 66},
                                                 {Field::IpLen, 44}};
  for (const auto& [field, value] : expected) EXPECT_EQ(frame[field], value) << field_info(field).name;
  for (const Field field : {Field::MplsLabel, Field::IcmpType, Field::ArpOp, Field::ArpSip, Field::Ipv6Label})
    EXPECT_FALSE(frame[field]);
  EXPECT_EQ(frame.offsets().network, 22);
  EXPECT_EQ(frame.offsets().transport, 46);
  EXPECT_EQ(frame.offsets().payload, 66);
}

TEST(Parser, ReadsArpMplsSctpAndIpv6) {
  const ParsedFrame reply(ethernet(arp(2, "192.0.2.7", "192.0.2.8")));
  EXPECT_EQ(reply[Field::ArpOp], 2);
  EXPECT_EQ(reply[Field::ArpSip], 0xc0000207);
  EXPECT_EQ(reply[Field::ArpTip], 0xc0000208);
  EXPECT_FALSE(reply[Field::SrcIp]);

  const ParsedFrame labelled(ethernet(mpls(0xabcde, mpls(5, ipv4(udp(1, 2))))));
  EXPECT_EQ(labelled[Field::MplsLabel], 0xabcde);
  EXPECT_EQ(labelled[Field::DstPort], 2);

  const ParsedFrame six(ethernet(ipv6(
      behind_options(8, sctp(5, 6)), {.src = "2001:db8::1:2:3:4", .tos = 0x2e, .ttl = 9, .label = 0xf1234})));
  EXPECT_EQ(six[Field::SrcIp], 0x0001000200030004);
  EXPECT_EQ(six[Field::IpProto], 132);
  EXPECT_EQ(six[Field::IpTos], 0x2e);
  EXPECT_EQ(six[Field::IpTtl], 9);
  EXPECT_EQ(six[Field::DstPort], 6);
  EXPECT_EQ(six[Field::Ipv6Label], 0xf1234);
  EXPECT_EQ(six[Field::IpLen], 40 + 8 * 8 + 12);
}

TEST(Parser, GivesPortsToFirstFragmentsOnly) {
  const Layer looks_like_ssh = {6, from_hex("00500016") + Bytes(16, '\x50')};
  for (const Layer& later :
       {ipv4(looks_like_ssh, {.fragment = 1}), ipv6(ipv6_fragment(1, false, looks_like_ssh))}) {
    const ParsedFrame frame(ethernet(later));
    EXPECT_EQ(frame[Field::IpFlags], kFlagFragment | kFlagLastFragment);
    EXPECT_EQ(frame[Field::IpProto], 6);
    EXPECT_FALSE(frame[Field::DstPort]);
  }
  for (const Layer& first :
       {ipv4(tcp(80, 22), {.fragment = 0x2000}), ipv6(ipv6_fragment(0, true, tcp(80, 22)))}) {
    const ParsedFrame frame(ethernet(first));
    EXPECT_EQ(frame[Field::IpFlags], kFlagFragment | kFlagFirstFragment);
    EXPECT_EQ(frame[Field::DstPort], 22);
  }
}

// As RFC 8955 and RFC 8956 define them for FlowSpec.
TEST(Parser, ReadsDontFragmentAndLastFragment) {
  const Layer segment = tcp(80, 22);
  const std::pair<Layer, unsigned> cases[] = {
      {ipv4(segment, {.fragment = 0x4000}), kFlagDontFragment},
      {ipv4(segment, {.fragment = 0x8000}), 0},
      {ipv4(segment, {.fragment = 0x2001}), kFlagFragment},
      {ipv4(segment, {.fragment = 0x4001}), kFlagFragment | kFlagLastFragment | kFlagDontFragment},
      {ipv6(segment, {.tos = 0xff, .label = 0xfffff}), 0},
      {ipv6(ipv6_fragment(1, true, segment)), kFlagFragment},
      {ipv6(ipv6_fragment(0, true, segment)), kFlagFragment | kFlagFirstFragment}};
  for (const auto& [packet, flags] : cases) EXPECT_EQ(ParsedFrame(ethernet(packet))[Field::IpFlags], flags);
}

TEST(Parser, AnAtomicFragmentIsWholeAndHidesNoRealOne) {
  const auto atomic = [](const Layer& inner) { return ipv6_fragment(0, false, inner); };
  const Layer first = ipv6_fragment(0, true, tcp(80, 22));
  constexpr unsigned kFirst = kFlagFragment | kFlagFirstFragment;
  const std::pair<Layer, unsigned> cases[] = {{atomic(tcp(80, 22)), 0},
                                              {atomic(atomic(extension(60, tcp(80, 22)))), 0},
                                              {atomic(first), kFirst},
                                              {ipv6_fragment(0, true, atomic(tcp(80, 22))), kFirst}};
  for (const auto& [packet, flags] : cases) {
    const ParsedFrame frame(ethernet(ipv6(packet)));
    EXPECT_EQ(frame[Field::IpFlags], flags);
    EXPECT_EQ(frame[Field::DstPort], 22);
  }
  EXPECT_EQ(ParsedFrame(ethernet(ipv6(atomic(ipv6_fragment(9, true, tcp(80, 22))))))[Field::IpFlags],
            kFlagFragment);
}

TEST(Parser, ReadsIpInsidePppoeAndBehindLabels) {
  const Layer packet = ipv4(tcp(80, 22));
  const Layer session = pppoe(0x1234, packet);
  const std::pair<Layer, unsigned> cases[] = {{session, 8},
                                              {pppoe(0x1234, packet, true), 7},
                                              {{0x8864, from_hex("2307") + session.bytes.substr(2)}, 8},
                                              {pppoe(0x1234, mpls(1, packet)), 12},
                                              {behind_labels(kMaxLabels, packet), 64}};
  for (const auto& [layer, size] : cases) {
    const ParsedFrame frame(ethernet(layer, {.vlans = {1, 2}}) + "padding");
    EXPECT_EQ(frame[Field::EthType], layer.type);
    EXPECT_EQ(frame[Field::PppoeSid], layer.type == 0x8864 ? std::optional(0x1234) : std::nullopt);
    EXPECT_EQ(frame[Field::SrcIp], 0xc0000201);
    EXPECT_EQ(frame[Field::DstPort], 22);
    EXPECT_EQ(frame[Field::IpLen], 40);
    EXPECT_EQ(frame.offsets().network, 22 + size);
    EXPECT_EQ(frame.offsets().behind_tags(), 22);
  }
}

// These have no control word, so their MAC addresses lie where an IP header would.
TEST(Parser, NoPseudowireIsMalformedAndFewPassForIp) {
  std::mt19937_64 random(7);
  unsigned taken_for_ip = 0;
  for (unsigned round = 0; round < 4000; ++round) {
    const uint64_t dst = uint64_t{round % 2 == 0 ? 0x45U : 0x60U} << 40 | random() >> 24;
    const Bytes inner = ethernet(ipv4(udp(1, 2, Bytes(1000, '\xff'))), {.dst = dst, .src = random() >> 24});
    const ParsedFrame frame(ethernet(mpls(9, {0, inner})));
    ASSERT_EQ(frame.malformed(), Malformed::No);
    ASSERT_FALSE(round % 2 == 0 && frame[Field::SrcIp]);
    taken_for_ip += frame[Field::SrcIp] ? 1 : 0;
  }
  EXPECT_LT(taken_for_ip, 60);
}

TEST(Parser, BrokenIpv6BehindALabelKeepsItsAddressesOrIsMalformed) {
  const Layer cut = ipv6({6, "abcd"});
  const ParsedFrame padded(ethernet(mpls(9, cut)) + "x");
  EXPECT_EQ(padded[Field::SrcIp], 1);
  EXPECT_EQ(padded[Field::IpProto], 59);
  EXPECT_EQ(ParsedFrame(ethernet(mpls(9, cut))).malformed(), Malformed::ShortTransport);
  EXPECT_EQ(ParsedFrame(ethernet(mpls(9, ipv6(ipv6_fragment(0, true, {6, "abcdefgh"})))) + "x").malformed(),
            Malformed::ShortTransport);
  EXPECT_EQ(ParsedFrame(ethernet(mpls(9, ipv6(behind_options(9, udp(1, 2))))) + "x").malformed(),
            Malformed::TooManyExtensions);
}

TEST(Parser, IpLenLeavesOutPaddingAndStopsAtItsLargestValue) {
  const Bytes four = ethernet(ipv4(udp(1, 2)), {.vlans = {7}});
  const Bytes six = ethernet(ipv6(udp(1, 2)));
  EXPECT_EQ(ParsedFrame(four + Bytes(18, '\0'))[Field::IpLen], 28);
  EXPECT_EQ(ParsedFrame(six + Bytes(18, '\0'))[Field::IpLen], 48);
  EXPECT_EQ(ParsedFrame(ethernet(ipv6(udp(1, 2, Bytes(65500, 'x')))))[Field::IpLen], 65535);
  // Segmentation offload leaves the header's own length at zero.
  EXPECT_EQ(ParsedFrame(with_byte(four, 21, 0), 9018)[Field::IpLen], 9000);
  EXPECT_EQ(ParsedFrame(with_byte(six, 19, 0), 9014)[Field::IpLen], 9000);
  EXPECT_EQ(ParsedFrame(with_byte(four, 21, 0), 100'000)[Field::IpLen], 65535);
}

TEST(Parser, NamesEachCauseOfMalformation) {
  const Bytes four = ethernet(ipv4(tcp(1, 2)));
  const Bytes six = ethernet(ipv6(udp(1, 2)));
  const Bytes session = ethernet(pppoe(1, ipv4(tcp(1, 2))));
  const std::pair<Bytes, Malformed> cases[] = {
      {four.substr(0, 13), Malformed::ShortEthernet},
      {ethernet({0x8100, "abc"}), Malformed::ShortVlan},
      {ethernet(arp(1), {.vlans = {1, 2, 3}}), Malformed::TooManyVlans},
      {ethernet({0x8847, "abc"}), Malformed::ShortMpls},
      {ethernet(mpls(1, mpls(2, {}))).substr(0, 21), Malformed::ShortMpls},
      {ethernet(behind_labels(kMaxLabels + 1, ipv4(udp(1, 2)))), Malformed::TooManyLabels},
      {session.substr(0, 21), Malformed::ShortPppoe},
      {with_byte(session, 19, 43), Malformed::ShortPppoe},
      {with_byte(session, 19, 1), Malformed::ShortPppoe},
      {with_byte(session, 19, 41), Malformed::IpTotalLength},
      {with_byte(session, 25, 0) + Bytes(2000, 'x'), Malformed::IpTotalLength},
      {with_byte(session, 22, 0x65), Malformed::IpVersion},
      {ethernet(arp(1)).substr(0, 41), Malformed::ShortArp},
      {four.substr(0, 33), Malformed::ShortIp},
      {six.substr(0, 53), Malformed::ShortIp},
      {with_byte(four, 14, 0x65), Malformed::IpVersion},
      {with_byte(six, 14, 0x40), Malformed::IpVersion},
      {with_byte(four, 14, 0x44), Malformed::IpHeaderLength},
      {with_byte(four, 14, 0x4f), Malformed::IpHeaderLength},
      {with_byte(four, 17, 41), Malformed::IpTotalLength},
      {with_byte(four, 17, 19), Malformed::IpTotalLength},
      {with_byte(six, 19, 9), Malformed::IpTotalLength},
      {ethernet(ipv6({60, from_hex("1101000000000000")})), Malformed::ShortExtension},
      {ethernet(ipv6(behind_options(9, udp(1, 2)))), Malformed::TooManyExtensions},
      // Ethernet padding is no part of the packet.
      {ethernet(ipv4({17, "abcd"})) + Bytes(22, '\0'), Malformed::ShortTransport},
      {with_byte(four, 46, 0x40), Malformed::TcpHeaderLength}};
  std::set<Malformed> causes;
  for (const auto& [frame, cause] : cases) {
    EXPECT_EQ(ParsedFrame(frame).malformed(), cause) << kMalformedNames[static_cast<unsigned>(cause)];
    causes.insert(cause);
  }
  EXPECT_EQ(causes.size(), kMalformedCauses);
}

TEST(Parser, TakesAFrameCutBehindItsHeadersByASnapLength) {
  const Bytes frame = ethernet(ipv4(udp(1, 53, Bytes(1000, 'x'))));
  const ParsedFrame cut(frame.substr(0, 42), frame.size());
  EXPECT_EQ(cut[Field::DstPort], 53);
  EXPECT_EQ(cut[Field::PktLen], 1042);
}

TEST(Parser, RefusesEveryTruncationWithoutReadingPastIt) {
  GuardedParser parser;
  for (const Bytes& frame : frame_zoo()) {
    ASSERT_EQ(parser.parse(frame, frame.size()), Malformed::No);
    // Behind labels, what is no whole IP packet is some other payload.
    const ParsedFrame whole(frame);
    const size_t needed =
        whole[Field::MplsLabel] && whole[Field::SrcIp] ? whole.offsets().network : frame.size();
    for (size_t size = 0; size < frame.size(); ++size) {
      EXPECT_EQ(parser.parse(frame.substr(0, size), size) != Malformed::No, size < needed);
      parser.parse(frame.substr(0, size), frame.size());
    }
  }
}

TEST(Parser, StaysInsideMutatedFrames) {
  constexpr uint8_t kTelling[] = {0,  1,    6,    8,    17,   43,   44,   51,   58,
                                  60, 0x45, 0x4f, 0x60, 0x81, 0x86, 0x88, 0xdd, 0xff};
  const std::vector<Bytes> frames = frame_zoo();
  GuardedParser parser;
  std::mt19937 random(1);
  std::set<Malformed> causes;
  for (unsigned round = 0; round < 100'000; ++round) {
    Bytes frame = frames[random() % frames.size()];
    for (unsigned changes = 1 + random() % 4; changes > 0; --changes) {
      const auto value =
          static_cast<char>(random() % 2 == 0 ? random() : kTelling[random() % std::size(kTelling)]);
      frame[12 + random() % (frame.size() - 12)] = value;
    }
    if (random() % 4 == 0) frame.resize(random() % frame.size());
    causes.insert(parser.parse(frame, random() % 2 == 0 ? frame.size() : 9000));
  }
  EXPECT_GE(causes.size(), kMalformedCauses - 2);
}

// A frame alone never takes the short cut for eight at a time.
TEST(Parser, ABurstReadsAsItsFramesDoAlone) {
  std::mt19937_64 random(5);
  const std::vector<Bytes> zoo = frame_zoo();
  for (unsigned round = 0; round < 800; ++round) {
    // Most of a burst is of one kind, and in half of the rounds long enough for any short cut.
    const auto any_frame = [&] {
      if (random() % 20 == 0) return zoo[random() % zoo.size()];
      const unsigned kind = random() % 20 == 0 ? random() : round / 4;
      const Bytes payload(round % 2 == 0 ? 6 + random() % 30 : random() % 9, 'x');
      const Layer segment = random() % 2 == 0 ? udp(1, 2, payload) : tcp(3, 4, 0x12, payload);
      return ethernet((kind & 1) != 0 ? ipv6(segment) : ipv4(segment, {.tos = 3, .fragment = 0x4000}),
                      {.vlans = std::vector<uint16_t>(kind >> 1 & 1, 0xa123)});
    };
    const auto burst = std::make_unique<Burst>();
    std::vector<std::vector<uint8_t>> frames(round % 4 == 0 ? 1 + random() % kMaxBurst : kMaxBurst);
    for (std::vector<uint8_t>& frame : frames) {
      const Bytes model = any_frame();
      frame.assign(model.begin(), model.end() - (random() % 40 == 0 ? random() % 9 : 0));
      while (random() % 2 == 0) frame[random() % std::min<size_t>(frame.size(), 72)] ^= 1U << random() % 8;
      const auto size = static_cast<uint32_t>(frame.size());
      burst->set_frame(burst->size++, frame.data(), size, size + (random() % 40 == 0 ? 9 : 0));
    }
    Malformed causes[kMaxBurst];
    const PacketMask malformed = parse_burst(*burst, burst->all(), kAllWords, causes);
    for (unsigned i = 0; i < burst->size; ++i) {
      const ParsedFrame alone({reinterpret_cast<const char*>(frames[i].data()), frames[i].size()},
                              burst->wire_length(i));
      ASSERT_EQ((malformed >> i & 1) != 0 ? causes[i] : Malformed::No, alone.malformed());
      if (alone.malformed() != Malformed::No) continue;
      const auto tied = [](HeaderOffsets at) {
        return std::tuple(at.network, at.transport, at.payload, at.encapsulation);
      };
      ASSERT_EQ(tied(burst->offsets[i]), tied(alone.offsets()));
      for (const Field field : kFieldsWith<trait::kInFrame>) {
        const std::optional<Term> term = field_value(*burst, i, field);
        ASSERT_EQ(term.has_value(), alone.term(field).has_value()) << field_info(field).name;
        ASSERT_TRUE(!term || term->first == alone.term(field)->first) << field_info(field).name;
      }
    }
  }
}

TEST(Parser, FillsEachWordThatIsWantedAlone) {
  FlowerModel model(6);
  std::vector<ModelPacket> packets(kMaxBurst);
  for (unsigned round = 0; round < 20; ++round) {
    std::ranges::generate(packets, [&] { return model.packet(); });
    for (const Field field : kFieldsWith<trait::kInFrame>) {
      const FieldInfo& info = field_info(field);
      const auto burst = burst_of(packets);
      Malformed causes[kMaxBurst];
      ASSERT_EQ(
          parse_burst(*burst, burst->all(), words_of(value_bits(info)) | 1U << info.presence_word, causes),
          0);
      for (unsigned i = 0; i < kMaxBurst; ++i) {
        const std::optional<Term> term = field_value(*burst, i, field);
        ASSERT_TRUE((term ? std::optional(term->first) : std::nullopt) == packets[i][field]) << info.name;
      }
    }
  }
}

}  // namespace
}  // namespace weir::test
