// The walk over IPv6 extension headers (RFC 8200), for packets and for those that ICMP errors quote. XDP has
// a twin in xdp/bpf/parse.h.
#pragma once

#include <netinet/in.h>

#include "weir/base/bytes.h"

namespace weir {

inline constexpr uint32_t kIpv6HeaderSize = 40;
inline constexpr unsigned kMaxExtensionHeaders = 8;

// Those that weir looks behind. ESP hides what follows it, and so counts as the protocol.
constexpr bool is_extension_header(uint32_t protocol) {
  return protocol == IPPROTO_HOPOPTS || protocol == IPPROTO_ROUTING || protocol == IPPROTO_FRAGMENT ||
         protocol == IPPROTO_DSTOPTS || protocol == IPPROTO_AH;
}

struct ExtensionChain {
  enum class End : uint8_t {
    Protocol,       // its header starts at `size`
    LaterFragment,  // what follows is from the middle of a packet
    Cut,            // the bytes end inside an extension header
    TooMany
  };

  End end = End::Protocol;
  uint32_t protocol = 0;
  uint32_t size = kIpv6HeaderSize;  // with the fixed header
  bool is_source_routed = false;    // hops are left, so checksums cover a destination other than the header's

  // An atomic fragment, with the offset 0 and no more to come, is a whole packet (RFC 6946).
  bool is_fragment = false;
  uint32_t fragment_id = 0;
  uint32_t fragment_offset = 0;  // counts eight bytes
  bool more_fragments = false;
};

// `readable` is at least the size of the fixed header at `ip`. It reads nothing beyond.
[[gnu::always_inline]] inline ExtensionChain walk_extensions(const uint8_t* ip, uint32_t readable) noexcept {
  using End = ExtensionChain::End;
  ExtensionChain chain{.protocol = ip[6]};
  const auto ending = [&](End end) {
    chain.end = end;
    return chain;
  };
  for (unsigned seen = 0; is_extension_header(chain.protocol); ++seen) {
    if (seen == kMaxExtensionHeaders) return ending(End::TooMany);
    if (readable - chain.size < 8) return ending(End::Cut);
    const uint8_t* const header = ip + chain.size;
    const uint32_t type = chain.protocol;
    const uint32_t size = type == IPPROTO_FRAGMENT ? 8
                          : type == IPPROTO_AH     ? (header[1] + 2) * 4
                                                   : (header[1] + 1) * 8;
    if (readable - chain.size < size) return ending(End::Cut);
    chain.protocol = header[0];
    chain.size += size;
    if (type == IPPROTO_ROUTING && header[3] != 0) chain.is_source_routed = true;
    if (type != IPPROTO_FRAGMENT) continue;

    // The first header that splits the packet names it, since the other fragments show none behind that one.
    if (!chain.more_fragments) chain.fragment_id = load_be32(header + 4);
    chain.fragment_offset = load_be16(header + 2) >> 3;
    const bool more = (header[3] & 1) != 0;
    chain.more_fragments = more || (chain.more_fragments && chain.fragment_offset == 0);
    chain.is_fragment |= more || chain.fragment_offset != 0;
    if (chain.fragment_offset != 0) return ending(End::LaterFragment);
  }
  return chain;
}

}  // namespace weir
