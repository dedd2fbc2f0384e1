// Against frames that are built one by one, with their checksums worked out in full.
#include "weir/pmd_afxdp/offloads.h"

#include <gmock/gmock.h>

#include <memory>
#include <random>

#include "tests/support/frames.h"
#include "weir/packet/checksum.h"

namespace weir::test {
namespace {

struct Shape {
  bool ipv6;
  bool is_tcp;
  size_t tags;

  size_t network() const { return 14 + 4 * tags; }
  size_t transport() const { return network() + (ipv6 ? 40 : 20); }
  uint16_t field() const { return is_tcp ? 16 : 6; }

  Bytes frame(ByteView payload, uint16_t flags, uint32_t sequence = 0, uint16_t id = 0) const {
    Layer inner = is_tcp ? tcp(1, 2, flags, payload) : udp(1, 2, payload);
    if (is_tcp) store_be32(&inner.bytes[4], sequence);
    Bytes bytes = ethernet(ipv6 ? test::ipv6(inner) : ipv4(inner), {.vlans = std::vector<uint16_t>(tags, 7)});
    if (ipv6) return bytes;
    store_be16(&bytes[network() + 4], id);
    seal_ipv4_header(reinterpret_cast<uint8_t*>(&bytes[network()]));
    return bytes;
  }
  Bytes unfinished(Bytes bytes) const {
    uint16_t sum = 0;
    pseudo_header(reinterpret_cast<uint8_t*>(&bytes[network()]), is_tcp ? 6 : 17, bytes.size() - transport())
        .store(&sum);
    sum = ~sum;
    std::memcpy(&bytes[transport() + field()], &sum, 2);
    return bytes;
  }
};

std::vector<Bytes> segments_of(Bytes frame, const TapHeader& header) {
  const auto segmenter = std::make_unique<Segmenter>();
  std::vector<Bytes> segments;
  if (!segmenter->start(header, {reinterpret_cast<uint8_t*>(frame.data()), frame.size()})) return segments;
  while (!segmenter->done())
    segmenter->write_next(
        reinterpret_cast<uint8_t*>(segments.emplace_back(segmenter->next_size(), 0).data()));
  return segments;
}

Bytes finished(Bytes frame) {
  const auto burst = std::make_unique<Burst>();
  burst->size = 1;
  burst->set_frame(0, reinterpret_cast<uint8_t*>(frame.data()), frame.size(), frame.size());
  finish_checksums(*burst);
  return frame;
}

TEST(Offloads, AreDoneAsACardWouldDoThem) {
  std::mt19937 random(1);
  for (int round = 0; round < 300; ++round) {
    const Shape shape{random() % 2 == 0, random() % 3 != 0, random() % 3};
    const auto size = static_cast<uint16_t>(200 + random() % 1200);
    Bytes payload(1 + random() % (round % 10 == 0 ? 64000 : 5000), 0);
    for (char& byte : payload) byte = static_cast<char>(random());
    constexpr uint16_t kAll = 0x99;  // CWR, ACK, PSH and FIN
    const uint32_t sequence = random();
    std::vector<Bytes> expected;
    for (size_t at = 0; at < payload.size(); at += size) {
      const uint16_t flags = 0x10 | (at == 0 ? 0x80 : 0) | (at + size >= payload.size() ? 0x09 : 0);
      expected.push_back(shape.frame(payload.substr(at, size), flags, sequence + at, expected.size()));
    }
    TapHeader header{
        TapHeader::kNeedsChecksum, 1, 0, size, static_cast<uint16_t>(shape.transport()), shape.field()};
    ASSERT_TRUE(segments_of(shape.unfinished(shape.frame(payload, kAll, sequence)), header) == expected)
        << round;

    header.gso_type = 0;
    const Bytes& right = expected[0];
    ASSERT_THAT(segments_of(shape.unfinished(right), header), testing::ElementsAre(right));
    ASSERT_EQ(finished(shape.unfinished(right)), right);
    ASSERT_EQ(finished(right), right);
    Bytes damaged = right;
    damaged.back() ^= 1;
    ASSERT_EQ(finished(damaged), damaged);
  }
}

// The tunnel's checksum is as for `right`, the frame once it is finished.
Bytes in_tunnel(unsigned kind, const Shape& shape, const Bytes& frame, const Bytes& right, uint16_t id = 0) {
  const bool carries_frame = kind < 4;
  const Bytes carried = right.substr(carries_frame ? 0 : shape.network());
  const Bytes vxlan = from_hex("0800000000002a00");
  Layer layer{shape.ipv6 ? 41U : 4U, carried};
  if (kind < 3) layer = udp(5, 8472, vxlan + carried);
  if (kind == 0) layer.checksum_at = -1;
  if (kind == 3) {
    layer = {47, from_hex("8000655800000000") + carried};
    Checksum().add(layer.bytes.data(), layer.bytes.size()).store(&layer.bytes[4]);
  }
  Bytes bytes = ethernet(kind == 2 ? ipv6(layer) : ipv4(layer));
  if (kind != 2) {
    store_be16(&bytes[18], id);
    seal_ipv4_header(reinterpret_cast<uint8_t*>(&bytes[14]));
  }
  return bytes.substr(0, bytes.size() - carried.size()) + frame.substr(frame.size() - carried.size());
}

TEST(Offloads, AreDoneInsideTunnelsToo) {
  std::mt19937 random(2);
  for (unsigned round = 0; round < 300; ++round) {
    const unsigned kind = round % 5;
    const Shape shape{random() % 2 == 0, random() % 3 != 0, random() % 2};
    const auto size = static_cast<uint16_t>(200 + random() % 1200);
    Bytes payload(1 + random() % 9000, 0);
    for (char& byte : payload) byte = static_cast<char>(random());
    std::vector<Bytes> expected;
    for (size_t at = 0; at < payload.size(); at += size) {
      const Bytes inner = shape.frame(payload.substr(at, size), 0x10, at, expected.size());
      expected.push_back(in_tunnel(kind, shape, inner, inner, expected.size()));
    }
    const Bytes right = shape.frame(payload, 0x10);
    const Bytes sent = in_tunnel(kind, shape, shape.unfinished(right), right);
    const auto start = static_cast<uint16_t>(sent.size() - right.size() + shape.transport());
    ASSERT_TRUE(segments_of(sent, {TapHeader::kNeedsChecksum, 1, 0, size, start, shape.field()}) == expected)
        << round;
    ASSERT_TRUE(finished(sent) == in_tunnel(kind, shape, right, right)) << round;
    if (kind == 3) {
      Bytes bare = in_tunnel(kind, shape, right, right);
      store_be16(&bare[38], 0);
      ASSERT_TRUE(finished(bare) == in_tunnel(kind, shape, right, right)) << round;
    }

    // A copy for a monitor, say, whose checksum vouches for the bytes as they are.
    const Bytes copy = in_tunnel(kind, shape, shape.unfinished(right), shape.unfinished(right));
    if (kind >= 1 && kind <= 3) {
      ASSERT_TRUE(finished(copy) == copy) << round;
    }
  }
}

TEST(Offloads, ANoteThatDoesNotFitItsFrameIsRefused) {
  const Bytes frame = Shape{false, true, 0}.frame(Bytes(3000, 'x'), 0x10);
  for (const TapHeader& header :
       {TapHeader{1, 1, 0, 0, 34, 16}, {1, 1, 0, 1000, 84, 16}, {1, 0, 0, 0, 3053, 0}})
    EXPECT_THAT(segments_of(frame, header), testing::IsEmpty());
  EXPECT_THAT(segments_of(frame.substr(0, 40), {1, 1, 0, 1000, 34, 16}), testing::IsEmpty());
}

}  // namespace
}  // namespace weir::test
