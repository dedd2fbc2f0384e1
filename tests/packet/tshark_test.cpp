// The capture reader and the parser against Wireshark's.
#include <gtest/gtest.h>

#include <map>
#include <set>
#include <sstream>

#include "tests/support/frame_zoo.h"
#include "tests/support/frames.h"
#include "tests/support/parsed_frame.h"
#include "tests/support/paths.h"
#include "tests/support/process.h"
#include "weir/base/error.h"
#include "weir/packet/address_text.h"
#include "weir/replay/capture.h"

namespace weir::test {
namespace {

using Dissection = std::map<std::string, std::string>;
using FieldValues = std::map<Field, FieldValue>;

std::vector<std::string> split_at(const std::string& text, char separator) {
  std::vector<std::string> parts;
  std::istringstream in(text);
  for (std::string part; std::getline(in, part, separator);) parts.push_back(part);
  return parts;
}

std::vector<Dissection> dissect(const std::string& capture) {
  const std::vector<std::string> names = split_at(
      "frame.protocols frame.len frame.time_epoch eth.src eth.dst vlan.id vlan.priority ieee8021ad.id "
      "ieee8021ad.priority mpls.label ip.src ip.dst ip.proto ip.dsfield ip.ttl ip.flags.mf ip.frag_offset "
      "ip.len ip.flags.df ipv6.plen ipv6.flow ipv6.fraghdr.more ipv6.src "
      "ipv6.dst ipv6.tclass ipv6.hlim ipv6.fraghdr.offset tcp.srcport tcp.dstport tcp.flags udp.srcport "
      "udp.dstport "
      "sctp.srcport sctp.dstport icmp.type icmp.code icmpv6.type icmpv6.code arp.opcode arp.src.proto_ipv4 "
      "arp.dst.proto_ipv4 arp.hw.size pppoe.session_id ppp.protocol",
      ' ');
  std::vector<std::string> command =
      split_at("tshark -n -o ip.defragment:FALSE -o ipv6.defragment:FALSE -T fields -E occurrence=f -r", ' ');
  command.push_back(capture);
  for (const std::string& name : names) command.insert(command.end(), {"-e", name});
  const Outcome tshark = run(command);
  EXPECT_EQ(tshark.status, 0) << tshark.err;

  std::vector<Dissection> frames;
  for (const std::string& line : split_at(tshark.out, '\n')) {
    const std::vector<std::string> values = split_at(line + '\t', '\t');
    Dissection& frame = frames.emplace_back();
    for (size_t i = 0; i < names.size(); ++i) frame[names[i]] = values.at(i);
  }
  return frames;
}

// Reads tshark's outermost headers as weir's fields.
class Expectation {
 public:
  explicit Expectation(const Dissection& frame)
      : frame_(frame), layers_(split_at(frame.at("frame.protocols"), ':')) {
    std::erase(layers_, "ethertype");
    link();
    encapsulation();
    if (take("ip"))
      ip4();
    else if (take("ipv6"))
      ip6();
    else if (take("arp") && number("arp.hw.size") == 6)
      arp_fields();
  }

  FieldValues values;

 private:
  bool take(const std::string& layer) {
    return next_ < layers_.size() && layers_[next_] == layer && ++next_ > 0;
  }
  uint64_t number(const std::string& name) const {
    if (frame_.at(name).empty())
      throw Error("tshark gives no " + name + " in " + frame_.at("frame.protocols"));
    return std::stoull(frame_.at(name), nullptr, 0);
  }

  bool flag(const std::string& name) const { return frame_.at(name) == "1" || frame_.at(name) == "True"; }

  void link() {
    const bool has_ethernet = take("eth");
    take("raw");
    take("sll");
    take("null");
    take("nflog");
    take("ppp");
    if (!has_ethernet) return;
    values[Field::PktLen] = number("frame.len");
    values[Field::SrcMac] = parse_mac(frame_.at("eth.src")).value();
    values[Field::DstMac] = parse_mac(frame_.at("eth.dst")).value();
    const std::string outer = take("ieee8021ad") ? "ieee8021ad" : take("vlan") ? "vlan" : "";
    if (outer.empty()) return;
    values[Field::VlanProto] = outer == "vlan" ? 0 : 1;
    values[Field::VlanId] = number(outer + ".id");
    values[Field::VlanPrio] = number(outer + ".priority");
    if (take("vlan")) values[Field::CvlanId] = number("vlan.id");
  }

  void encapsulation() {
    if (take("pppoes") && take("ppp")) {
      values[Field::EthType] = 0x8864;
      values[Field::PppoeSid] = number("pppoe.session_id");
      values[Field::PppProto] = number("ppp.protocol");
    } else if (take("mpls")) {
      values[Field::MplsLabel] = number("mpls.label");
    }
  }

  void ip_type(unsigned type) {
    if (!values.contains(Field::MplsLabel)) values.emplace(Field::EthType, type);
  }

  void arp_fields() {
    values[Field::EthType] = 0x0806;
    values[Field::ArpOp] = number("arp.opcode");
    values[Field::ArpSip] = parse_ipv4(frame_.at("arp.src.proto_ipv4")).value();
    values[Field::ArpTip] = parse_ipv4(frame_.at("arp.dst.proto_ipv4")).value();
  }

  void ip4() {
    ip_type(0x0800);
    values[Field::SrcIp] = parse_ipv4(frame_.at("ip.src")).value();
    values[Field::DstIp] = parse_ipv4(frame_.at("ip.dst")).value();
    values[Field::IpProto] = number("ip.proto");
    values[Field::IpTos] = number("ip.dsfield");
    values[Field::IpTtl] = number("ip.ttl");
    values[Field::IpLen] = number("ip.len");
    const bool more = flag("ip.flags.mf");
    values[Field::IpFlags] = number("ip.frag_offset") > 0 ? (more ? 1 : 9) : more ? 3 : 0;
    if (flag("ip.flags.df")) values[Field::IpFlags] |= 4;
    transport("icmp", 1);
  }

  void ip6() {
    take("ipv6");
    ip_type(0x86dd);
    values[Field::SrcIp] = parse_ipv6(frame_.at("ipv6.src")).value();
    values[Field::DstIp] = parse_ipv6(frame_.at("ipv6.dst")).value();
    values[Field::IpTos] = number("ipv6.tclass");
    values[Field::IpTtl] = number("ipv6.hlim");
    values[Field::IpLen] = 40 + number("ipv6.plen");
    values[Field::Ipv6Label] = number("ipv6.flow");
    values[Field::IpFlags] = 0;
    while (take("ipv6.hopopts") || take("ipv6.routing") || take("ipv6.dstopts") || take("ah")) continue;
    if (take("ipv6.fraghdr")) {
      const bool more = flag("ipv6.fraghdr.more");
      values[Field::IpFlags] = number("ipv6.fraghdr.offset") > 0 ? (more ? 1 : 9) : more ? 3 : 0;
    }
    transport("icmpv6", 58);
  }

  void transport(const std::string& icmp_name, unsigned icmp_protocol) {
    // tshark names the protocol of an empty later fragment as if it had found the header.
    if ((values[Field::IpFlags] & kPlainIpFlags) == kFlagFragment) return;
    for (const auto& [name, protocol] :
         std::map<std::string, unsigned>{{"tcp", 6}, {"udp", 17}, {"sctp", 132}}) {
      if (!take(name)) continue;
      values[Field::IpProto] = protocol;
      values[Field::SrcPort] = number(name + ".srcport");
      values[Field::DstPort] = number(name + ".dstport");
      if (name == "tcp") values[Field::TcpFlags] = number("tcp.flags");
      return;
    }
    if (!take(icmp_name)) return;
    values[Field::IpProto] = icmp_protocol;
    values[Field::IcmpType] = number(icmp_name + ".type");
    values[Field::IcmpCode] = number(icmp_name + ".code");
  }

  const Dissection& frame_;
  std::vector<std::string> layers_;
  size_t next_ = 0;
};

std::vector<CapturedFrame> frames_in(const std::vector<std::string>& captures) {
  std::vector<CapturedFrame> frames;
  for (const std::string& capture : captures) {
    CaptureReader reader(capture);
    for (CapturedFrame frame; reader.next(frame);) frames.push_back(frame);
  }
  return frames;
}

void expect_agreement(const CapturedFrame& captured, const Dissection& dissection) {
  // Expectation cannot always tell these, so their absence there says nothing.
  const std::set<Field> unsure = {Field::InPort,  Field::SrcMac,  Field::DstMac,
                                  Field::EthType, Field::IpProto, Field::PktLen};
  const ParsedFrame frame(captured.bytes, captured.wire_length);
  ASSERT_EQ(frame.malformed(), Malformed::No);
  const FieldValues expected = Expectation(dissection).values;
  for (const Field field : kFieldsWith<trait::kInFrame>) {
    if (expected.contains(field)) {
      EXPECT_TRUE(frame.term(field) && frame.term(field)->first == expected.at(field))
          << field_info(field).name;
    } else if (!unsure.contains(field)) {
      EXPECT_FALSE(frame[field]) << field_info(field).name;
    }
  }
}

// One run of tshark on the merged captures, which also makes a pcapng file with several link types.
void expect_agreement_on(const std::vector<std::string>& captures, size_t fewest_frames) {
  if (!is_installed("tshark") || !is_installed("mergecap")) GTEST_SKIP() << "tshark is not installed";
  const ScratchDirectory scratch;
  const std::string merged = scratch.path("merged.pcapng");
  std::vector<std::string> merge = {"mergecap", "-a", "-w", merged};
  merge.insert(merge.end(), captures.begin(), captures.end());
  ASSERT_EQ(run(merge).status, 0);

  const std::vector<Dissection> dissections = dissect(merged);
  const std::vector<CapturedFrame> frames = frames_in(captures);
  const std::vector<CapturedFrame> merged_frames = frames_in({merged});
  ASSERT_GE(frames.size(), fewest_frames);
  ASSERT_EQ(frames.size(), dissections.size());
  ASSERT_EQ(frames.size(), merged_frames.size());
  for (size_t i = 0; i < frames.size() && !testing::Test::HasFailure(); ++i) {
    SCOPED_TRACE("frame " + std::to_string(i + 1) + ", " + dissections[i].at("frame.protocols"));
    EXPECT_EQ(merged_frames[i].bytes, frames[i].bytes);
    const std::vector<std::string> time = split_at(dissections[i].at("frame.time_epoch"), '.');
    for (const CapturedFrame* frame : {&frames[i], &merged_frames[i]}) {
      EXPECT_EQ(frame->seconds, std::stoull(time.at(0)));
      EXPECT_EQ(frame->nanoseconds, std::stoull(time.at(1)));
    }
    expect_agreement(frames[i], dissections[i]);
  }
}

TEST(Tshark, AgreesOnMadeFrames) {
  // The zoo's ICMP headers are too short for tshark.
  std::vector<Bytes> frames = frame_zoo();
  std::erase_if(frames, [](const Bytes& frame) { return ParsedFrame(frame)[Field::IcmpType].has_value(); });
  frames.push_back(ethernet(ipv4(icmp(8, 1))));
  frames.push_back(ethernet(ipv6(ipv6_fragment(0, false, udp(1024, 9)))));
  frames.push_back(ethernet(ipv6(extension(0, icmpv6(128, 2)))));
  const ScratchDirectory scratch;
  expect_agreement_on({scratch.write("zoo.pcap", pcap_file(frames))}, 100);
}

// As the kernel logs it, on a little-endian machine.
Bytes nflog(const Layer& packet) {
  const auto attribute = [](unsigned type, const Bytes& value) {
    const auto size = static_cast<uint16_t>(4 + value.size());
    return big_endian(__builtin_bswap16(size), 2) + big_endian(type << 8, 2) + value +
           Bytes(-value.size() % 4, '\0');
  };
  return big_endian(packet.type == 0x0800 ? 0x02000000 : 0x0a000000, 4) +
         attribute(1, big_endian(packet.type << 16 | 0x100, 4)) + attribute(10, "prefix") +
         attribute(9, packet.bytes);
}

TEST(Tshark, AgreesOnOtherLinkTypes) {
  const Layer four = ipv4(udp(1024, 9, "odd"));
  const Layer six = ipv6(tcp(1024, 9));
  const auto behind = [](const char* header, const Layer& packet) { return from_hex(header) + packet.bytes; };
  const ScratchDirectory scratch;
  expect_agreement_on(
      {scratch.write("null.pcap", pcap_file({behind("02000000", four), behind("00000002", four),
                                             behind("1e000000", six), behind("0000001c", six)},
                                            0)),
       scratch.write("loop.pcap", pcap_file({behind("00000002", four), behind("00000018", six)}, 108)),
       scratch.write("ppp.pcap", pcap_file({behind("ff030021", four), behind("0057", six), behind("21", four),
                                            behind("ff030281", mpls(99, four))},
                                           9)),
       scratch.write("nflog.pcap", pcap_file({nflog(four), nflog(six)}, 239))},
      12);
}

TEST(Tshark, AgreesOnPublicCaptures) {
  WEIR_NEEDS_SHARED("captures");
  std::vector<std::string> captures;
  for (const auto& entry : std::filesystem::directory_iterator(shared_path("captures"))) {
    if (entry.path().extension().string().starts_with(".pcap")) captures.push_back(entry.path());
  }
  std::sort(captures.begin(), captures.end());
  expect_agreement_on(captures, 1000);
}

}  // namespace
}  // namespace weir::test
