#include "tests/support/frame_zoo.h"

#include "tests/support/frames.h"

namespace weir::test {

std::vector<Bytes> frame_zoo() {
  std::vector<Layer> packets = {arp(1),
                                arp(2),
                                {0x0806, from_hex("0001080008040001")},
                                mpls(16, {}),
                                pppoe(7, {0xc021, from_hex("09010004")}),
                                {0x88cc, ""},
                                {0x0026, ""},
                                {0x8848, mpls(17, {}).bytes}};
  const std::vector<Layer> transports = {tcp(1024, 80), tcp(80, 1024, 0x12),       udp(1024, 53),
                                         sctp(80, 53),  {1, from_hex("08000000")}, {58, from_hex("87000000")},
                                         {47, ""}};
  for (const Layer& transport : transports) {
    packets.push_back(ipv4(transport));
    packets.push_back(
        ipv4(transport, {.src = "10.0.0.1", .tos = 0xb8, .ttl = 1, .options = from_hex("01010100")}));
    packets.push_back(ipv4(transport, {.fragment = 0x2000}));
    packets.push_back(ipv4({transport.type, ""}, {.fragment = 185}));
    for (const uint16_t fragment : {0x4000, 0x6000, 0x2000 | 185, 0x4000 | 185, 0x6000 | 185})
      packets.push_back(
          ipv4((fragment & 185) != 0 ? Layer{transport.type, ""} : transport, {.fragment = fragment}));
    packets.push_back(ipv6(transport));
    packets.push_back(ipv6(extension(0, extension(43, extension(60, transport))),
                           {.src = "fe80::1", .ttl = 255, .label = 0xabcde}));
    packets.push_back(ipv6(ipv6_fragment(0, true, transport)));
    for (const bool more : {false, true})
      packets.push_back(ipv6(ipv6_fragment(185, more, {transport.type, ""})));
  }
  packets.push_back(ipv4({51, ""}));
  packets.push_back(ipv6(ipv6_fragment(185, false, {60, ""})));

  std::vector<Bytes> frames;
  for (const Layer& packet : packets) {
    frames.push_back(ethernet(packet));
    frames.push_back(ethernet(packet, {.vlans = {100}}));
    frames.push_back(ethernet(packet, {.dst = 0xffffffffffff, .vlans = {0xa0c8, 100}}));
    if (packet.type != 0x0800 && packet.type != 0x86dd) continue;
    frames.push_back(ethernet(pppoe(7, packet, frames.size() % 2 == 0), {.vlans = {0xa0c8, 100}}));
    frames.push_back(ethernet(mpls(16, mpls(18, packet)), {.vlans = {0xa0c8, 100}}));
    frames.push_back(ethernet({0x8848, mpls(17, packet).bytes}, {.vlans = {0xa0c8, 100}}));
  }
  return frames;
}

}  // namespace weir::test
