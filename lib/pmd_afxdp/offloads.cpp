#include "weir/pmd_afxdp/offloads.h"

#include <netinet/in.h>

#include "weir/packet/checksum.h"
#include "weir/packet/link_header.h"
#include "weir/packet/parser.h"

namespace weir {
namespace {

constexpr uint8_t kTcpFinPush = 0x09;
constexpr uint8_t kTcpCwr = 0x80;

// The place of the checksum in the transport header, or 0 unless it is a whole TCP or UDP packet.
unsigned checksum_offset(uint32_t tag_word) {
  if ((tag_word & (tag::kPorts | tag::kFragment)) != tag::kPorts) return 0;
  const uint32_t protocol = tag_word & tag::kProtocol;
  return protocol == IPPROTO_TCP ? 16 : protocol == IPPROTO_UDP ? 6 : 0;
}

void store_checksum(const Checksum& sum, uint8_t* field, uint32_t protocol) {
  protocol == IPPROTO_TCP ? sum.store(field) : sum.store_for_udp(field);
}

}  // namespace

void finish_checksums(Burst& burst) noexcept {
  Malformed causes[kMaxBurst];
  for (const unsigned i : Bits(burst.all() & ~parse_burst(burst, burst.all(), 1U << kWordTag, causes))) {
    const uint32_t tag_word = burst.key.word[kWordTag][i];
    const unsigned offset = checksum_offset(tag_word);
    if (offset == 0) continue;
    const uint8_t* const ip = burst.data[i] + burst.offsets[i].network;
    uint8_t* const header = burst.data[i] + burst.offsets[i].transport;
    const uint8_t* const end =
        ip + ((tag_word & tag::kIpv6) != 0 ? 40 + load_be16(ip + 4) : load_be16(ip + 2));
    if (end < header + offset + 2) continue;
    const uint32_t protocol = tag_word & tag::kProtocol;
    uint16_t inverse = 0;
    pseudo_header(ip, protocol, end - header).store(&inverse);
    if ((inverse ^ load_unaligned<uint16_t>(header + offset)) != 0xffff) continue;
    store_checksum(Checksum().add(header, end - header), header + offset, protocol);
  }
}

bool Segmenter::start(const TapHeader& header, std::span<uint8_t> frame) noexcept {
  frame_ = {};
  headers_ = next_ = 0;
  step_ = frame.size();
  const bool unfinished = (header.flags & TapHeader::kNeedsChecksum) != 0;
  if (header.gso_type != 0) {
    parsed_.size = 1;
    parsed_.set_frame(0, frame.data(), frame.size(), frame.size());
    Malformed cause[kMaxBurst];
    if (parse_burst(parsed_, 1, 1U << kWordTag, cause) != 0) return false;
    if (checksum_offset(parsed_.key.word[kWordTag][0]) == 0 || header.segment_size == 0) return false;
    // The segments of a tunnel would need their outer headers mended too.
    const HeaderOffsets& at = parsed_.offsets[0];
    if ((unfinished && header.checksum_start != at.transport) || at.payload >= frame.size()) return false;
    headers_ = next_ = at.payload;
    step_ = header.segment_size;
  } else if (unfinished) {
    const size_t field = size_t{header.checksum_start} + header.checksum_offset;
    if (field + 2 > frame.size()) return false;
    const std::span<uint8_t> summed = frame.subspan(header.checksum_start);
    store_checksum(Checksum().add(summed.data(), summed.size()), &frame[field],
                   header.checksum_offset == 6 ? IPPROTO_UDP : IPPROTO_TCP);
  }
  frame_ = frame;
  return true;
}

void Segmenter::write_next(uint8_t* to) noexcept {
  const size_t size = next_size();
  std::memcpy(to, frame_.data(), headers_);
  std::memcpy(to + headers_, &frame_[next_], size - headers_);
  if (headers_ != 0) mend_headers(to, size);
  next_ += size - headers_;
}

void Segmenter::mend_headers(uint8_t* segment, size_t size) const noexcept {
  const HeaderOffsets& at = parsed_.offsets[0];
  const uint32_t tag_word = parsed_.key.word[kWordTag][0];
  const size_t before = next_ - headers_;  // payload bytes in earlier segments
  uint8_t* const ip = segment + at.network;
  if ((tag_word & tag::kIpv6) != 0) {
    store_be16(ip + 4, size - at.network - 40);
  } else {
    store_be16(ip + 2, size - at.network);
    store_be16(ip + 4, load_be16(ip + 4) + before / step_);
    seal_ipv4_header(ip);
  }
  mend_pppoe_length(segment, at, size - at.network);
  uint8_t* const header = segment + at.transport;
  const uint32_t protocol = tag_word & tag::kProtocol;
  if (protocol == IPPROTO_TCP) {
    store_be32(header + 4, load_be32(header + 4) + before);
    if (before != 0) header[13] &= ~kTcpCwr;
    if (before + size != frame_.size()) header[13] &= ~kTcpFinPush;
  } else {
    store_be16(header + 4, size - at.transport);
  }
  uint8_t* const field = header + checksum_offset(tag_word);
  store_be16(field, 0);
  store_checksum(pseudo_header(ip, protocol, size - at.transport).add(header, size - at.transport), field,
                 protocol);
}

}  // namespace weir
