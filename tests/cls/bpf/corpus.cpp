#include "tests/cls/bpf/corpus.h"

#include <fmt/core.h>

#include "tests/support/frames.h"
#include "tests/support/paths.h"
#include "weir/replay/capture.h"

namespace weir::test {
namespace {

std::string some_ipv4(Dice& dice) {
  return dice.pick({"192.0.2.1", "192.0.2.2", "198.51.100.1", "10.0.0.0", "224.0.0.5"});
}
std::string some_ipv6(Dice& dice) { return dice.pick({"2001:db8::1", "2001:db8::2", "fe80::", "ff02::1"}); }
uint16_t some_port(Dice& dice) { return dice.pick({0, 22, 53, 80, 256, 999, 1000, 2000, 2001, 65535}); }

Layer some_transport(Dice& dice) {
  const ByteView payload = dice.pick<ByteView>({"", "GET / HTTP/1.1", "POST /a", "\x16\x03\x01"});
  const uint16_t source = some_port(dice);
  const uint16_t destination = some_port(dice);
  switch (dice.below(8)) {
    case 0:
      return icmp(dice.pick({0, 3, 8}));
    case 1:
      return dice.below(2) == 0 ? icmpv6(dice.pick({128, 135})) : sctp(source, destination);
    case 2:
    case 3:
    case 4:
      return udp(source, destination, payload);
    default:
      return tcp(source, destination, dice.pick({0x02, 0x12, 0x10, 0x29, 0x04}), payload);
  }
}

Layer some_network(Dice& dice) {
  const uint32_t kind = dice.below(10);
  if (kind == 0) {
    const std::string sender = some_ipv4(dice);
    Layer layer = arp(1, sender, some_ipv4(dice));
    layer.type = dice.pick({0x0806, 0x8035});
    return layer;
  }
  Layer inner = some_transport(dice);
  if (kind < 4) {
    if (dice.below(4) == 0) inner = extension(dice.pick({0, 43, 60}), inner);
    if (dice.below(8) == 0) inner = ipv6_fragment(dice.below(2), true, inner);
    return ipv6(inner, {some_ipv6(dice), some_ipv6(dice)});
  }
  const Layer packet =
      ipv4(inner,
           {some_ipv4(dice), some_ipv4(dice), dice.pick<uint8_t>({0, 0xb8}), dice.pick<uint8_t>({1, 64}),
            dice.pick<uint16_t>({0, 0, 0, 0x4000, 0x2000, 1, 0x100}), Bytes(dice.pick({0, 0, 0, 4, 40}), 1)});
  return dice.below(16) == 0 ? mpls(100, packet) : packet;
}

Bytes some_frame(Dice& dice) {
  EthernetHeader header{.dst = dice.pick<uint64_t>({0x020000000002, 0xffffffffffff, 0x01005e000005})};
  header.vlans.resize(dice.pick({0, 0, 0, 0, 0, 0, 1, 1, 2, 3}));
  for (uint16_t& vlan : header.vlans) vlan = dice.pick({100, 101, 200});
  Bytes frame = ethernet(some_network(dice), header);
  if (dice.below(5) == 0)
    frame[12 + dice.below(28)] = static_cast<char>(dice.pick({0U, 0x40U, 0x4fU, dice.any()}));
  return frame;
}

std::string some_direction(Dice& dice) {
  return dice.pick({"", "src ", "dst ", "src ", "dst ", "src and dst "});
}

std::string some_number(Dice& dice, unsigned depth) {
  if (depth > 0 && dice.below(2) == 0) {
    const std::string left = some_number(dice, depth - 1);
    const char* const operation = dice.pick({"+", "-", "*", "/", "%", "&", "&", "|", "^", "<<", ">>", ">>"});
    return fmt::format("({} {} {})", left, operation, some_number(dice, depth - 1));
  }
  if (dice.below(3) == 0) return dice.pick({"1", "2", "4", "15", "0xf0", "0x80000000", "len"});
  const char* const layer = dice.pick({"ether", "ip", "ip6", "tcp", "udp", "icmp"});
  const std::string at =
      depth > 0 && dice.below(4) == 0 ? some_number(dice, depth - 1) : std::to_string(dice.below(24));
  return fmt::format("{}[{} : {}]", layer, at, dice.pick({1, 1, 2, 4}));
}

std::string some_primitive(Dice& dice) {
  const std::string direction = some_direction(dice);
  switch (dice.below(10)) {
    case 0:
      return direction + "host " + some_ipv4(dice);
    case 1:
      return direction + "host " + some_ipv6(dice);
    case 2:
      return direction + "net " +
             dice.pick({"192.0.2.0/24", "10.0.0.0/8", "192.0.2.2/31", "2001:db8::/32", "fe80::/10"});
    case 3:
    case 4:
      return direction + "port " + std::to_string(some_port(dice));
    case 5:
      return direction + "portrange " + dice.pick({"0-80", "1000-2000", "53-53", "256-511", "2000-65535"});
    case 6:
    case 7: {
      const std::string left = some_number(dice, 2);
      const char* const relation = dice.pick({"=", "=", "!=", "<", ">", "<=", ">="});
      return fmt::format(
          "{} {} {}", left, relation,
          dice.below(4) == 0 ? some_number(dice, 1) : dice.pick({"0", "0", "1", "2", "53", "64"}));
    }
    default:
      return dice.pick({"ip", "ip6", "tcp", "udp", "icmp", "icmp6", "sctp", "arp", "rarp", "vlan", "vlan 100",
                        "multicast", "broadcast", "ip multicast", "greater 60",
                        "ether src 02:00:00:00:00:01"});
  }
}

}  // namespace

std::string Frame::hex() const {
  std::string text;
  for (const uint8_t byte : bytes) text += fmt::format("{:02x}", byte);
  return text;
}

Frames generated_frames(unsigned seed, size_t whole, size_t cut) {
  Dice dice(seed);
  Frames frames;
  for (size_t i = 0; i < whole; ++i) {
    const Bytes frame = some_frame(dice);
    frames.emplace_back(frame);
    // Half as if the wire had no more, and half as if a snap length had cut them.
    for (size_t size = 0; i < cut && size < frame.size(); ++size)
      frames.emplace_back(frame.substr(0, size), i % 2 == 0 ? size : frame.size());
  }
  return frames;
}

Frames captured_frames() {
  Frames frames;
  for (const auto& entry : std::filesystem::directory_iterator(shared_path("captures"))) {
    if (!entry.path().extension().string().starts_with(".pcap")) continue;
    if (entry.path().stem() == "quic_handshake") continue;  // of BSD loopback
    CaptureReader reader(entry.path());
    for (CapturedFrame frame; reader.next(frame);) frames.emplace_back(frame.bytes, frame.wire_length);
  }
  return frames;
}

std::string random_expression(Dice& dice, unsigned depth) {
  if (depth == 0 || dice.below(5) == 0) return (dice.below(5) == 0 ? "not " : "") + some_primitive(dice);
  const std::string left = random_expression(dice, depth - 1);
  const std::string right = random_expression(dice, depth - 1);
  const char* const negation = dice.below(8) == 0 ? "not " : "";
  return fmt::format("{}({} {} {})", negation, left, dice.pick({"and", "or"}), right);
}

std::string random_flow_expression(Dice& dice) {
  std::string text = dice.pick({"", "", "", "vlan and ", "vlan 100 and ", "vlan and vlan and "});
  text += dice.pick({"tcp", "udp"});
  const bool six = dice.below(3) == 0;
  for (const std::string side : {" and src", " and dst"}) {
    if (dice.below(5) != 0) text += side + " host " + (six ? some_ipv6(dice) : some_ipv4(dice));
    if (dice.below(3) != 0) text += side + " port " + std::to_string(some_port(dice));
  }
  return dice.below(3) == 0 ? text + " and " + random_expression(dice, 1) : text;
}

}  // namespace weir::test
