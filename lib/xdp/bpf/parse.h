// The twin of packet/parser.cpp for XDP: the same key from the same frame. tests/xdp holds them together.
#pragma once

#include "encapsulation.h"

static __always_inline bool is_oversized(const struct frame* frame) {
  return frame->word[WEIR_WORD_LENGTH] > LONGEST_PLAIN_FRAME &&
         !(frame->word[WEIR_WORD_LINK] & (WEIR_LINK_MPLS | WEIR_LINK_PPPOE));
}

// For WEIR_WORD_IP, once `end` is the packet's. It stops at 65,535 without a branch for the verifier to
// follow.
static __always_inline __u32 ip_length_bits(const struct frame* frame) {
  const __u32 length = frame->end - frame->at;
  __s64 too_long = 0xffff - (__s64)length;
  asm("" : "+r"(too_long));
  return (length | too_long >> 63) << 16;
}

// `flags` is the half word at offset 6 of an IPv4 header.
static __always_inline __u32 dont_fragment_bit(__u32 flags) { return flags << 6 & WEIR_IP_DONT_FRAGMENT; }

static __always_inline bool parse_transport(const weir_context* ctx, struct frame* frame,
                                            __u32 icmp_protocol) {
  const __u32 protocol = frame->word[WEIR_WORD_TAG] & 0xff;
  const __u8* header;
  if (protocol == IPPROTO_TCP) {
    header = peek(ctx, frame, 20);
    if (!header || header[12] >> 4 < 5) return false;
    frame->word[WEIR_WORD_TAG] |= WEIR_TAG_PORTS | WEIR_TAG_TCP;
    frame->word[WEIR_WORD_PORTS] = be32(header);
    frame->word[WEIR_WORD_TRANSPORT] = be16(header + 12) & 0xfff;
  } else if (protocol == IPPROTO_UDP || protocol == IPPROTO_SCTP) {
    header = peek(ctx, frame, 8);
    if (!header || (protocol == IPPROTO_SCTP && !has(frame, 12))) return false;
    frame->word[WEIR_WORD_TAG] |= WEIR_TAG_PORTS;
    frame->word[WEIR_WORD_PORTS] = be32(header);
  } else if (protocol == icmp_protocol) {
    header = peek(ctx, frame, 4);
    if (!header) return false;
    frame->word[WEIR_WORD_TAG] |= WEIR_TAG_ICMP;
    frame->word[WEIR_WORD_TRANSPORT] = be16(header);
  }
  return true;
}

static __always_inline bool parse_ipv4(const weir_context* ctx, struct frame* frame) {
  const __u8* header = peek(ctx, frame, 20);
  if (!header || header[0] >> 4 != 4) return false;
  const __u32 header_size = (header[0] & 0xf) * 4;
  if (header_size < 20 || !has(frame, header_size)) return false;
  const __u32 total = be16(header + 2);
  if (total < header_size ? total != 0 || !is_oversized(frame) : !end_after(frame, total)) return false;

  const __u32 fragment = be16(header + 6) & 0x3fff;
  frame->word[WEIR_WORD_TAG] = WEIR_TAG_IP | header[9];
  frame->word[WEIR_WORD_IP] = ip_length_bits(frame) | header[1] << 8 | header[8];
  frame->word[WEIR_WORD_IP_MORE] = dont_fragment_bit(be16(header + 6));
  frame->word[WEIR_WORD_SRC] = be32(header + 12);
  frame->word[WEIR_WORD_DST] = be32(header + 16);
  frame->at += header_size;
  if (fragment != 0) {
    frame->word[WEIR_WORD_TAG] |= WEIR_TAG_FRAGMENT;
    frame->fragment_id = be16(header + 4);
    frame->word[WEIR_WORD_IP_MORE] |= ~fragment << 8 & WEIR_IP_LAST_FRAGMENT;  // MF is clear
    if ((fragment & 0x1fff) != 0) return true;
    frame->word[WEIR_WORD_TAG] |= WEIR_TAG_FIRST_FRAGMENT;
  }
  return parse_transport(ctx, frame, IPPROTO_ICMP);
}

static __always_inline bool is_extension_header(__u32 protocol) {
  return protocol == IPPROTO_HOPOPTS || protocol == IPPROTO_ROUTING || protocol == IPPROTO_FRAGMENT ||
         protocol == IPPROTO_DSTOPTS || protocol == IPPROTO_AH;
}

// For IPv6 whose later headers are broken. If it may be a pseudowire, it keeps its addresses and no more.
static __always_inline bool excuse_pseudowire(struct frame* frame) {
  if (!(frame->word[WEIR_WORD_LINK] & WEIR_LINK_MPLS) || frame->word[WEIR_WORD_TAG] & WEIR_TAG_FRAGMENT ||
      frame->end == frame->word[WEIR_WORD_LENGTH])
    return false;
  frame->word[WEIR_WORD_TAG] = WEIR_TAG_IP | WEIR_TAG_IPV6 | IPPROTO_NONE;
  return true;
}

static __always_inline bool parse_ipv6(const weir_context* ctx, struct frame* frame) {
  const __u8* header = peek(ctx, frame, 40);
  if (!header || header[0] >> 4 != 6) return false;
  const __u32 payload = be16(header + 4);
  if ((payload != 0 || !is_oversized(frame)) && !end_after(frame, 40 + payload)) return false;
  __u32* tag = &frame->word[WEIR_WORD_TAG];
  *tag = WEIR_TAG_IP | WEIR_TAG_IPV6;
  frame->word[WEIR_WORD_IP] = ip_length_bits(frame) | (be16(header) >> 4 & 0xff) << 8 | header[7];
  frame->word[WEIR_WORD_IP_MORE] = be32(header) & WEIR_IP_LABEL;
  for (int part = 0; part < 4; ++part) {
    frame->word[WEIR_WORD_SRC + 2 * part] = be32(header + 8 + 4 * part);
    frame->word[WEIR_WORD_DST + 2 * part] = be32(header + 24 + 4 * part);
  }
  __u32 protocol = header[6];
  frame->at += 40;

  for (int seen = 0; seen < WEIR_MAX_EXTENSION_HEADERS && is_extension_header(protocol); ++seen) {
    header = peek(ctx, frame, 8);
    if (!header) return excuse_pseudowire(frame);
    __u32 size = protocol == IPPROTO_AH ? (header[1] + 2) * 4 : (header[1] + 1) * 8;
    if (protocol == IPPROTO_FRAGMENT) {
      frame->fragment_id = be16(header + 6);
      if ((be16(header + 2) & 0xfff8) != 0) {
        *tag = (*tag & ~WEIR_TAG_FIRST_FRAGMENT) | WEIR_TAG_FRAGMENT | header[0];
        frame->word[WEIR_WORD_IP_MORE] |= ~(__u32)header[3] << 21 & WEIR_IP_LAST_FRAGMENT;  // M is clear
        return true;
      }
      // Without M it is an atomic fragment, which is a whole packet.
      *tag |= (header[3] & 1) * (WEIR_TAG_FRAGMENT | WEIR_TAG_FIRST_FRAGMENT);
      size = 8;
    }
    if (!has(frame, size)) return excuse_pseudowire(frame);
    protocol = header[0];
    frame->at += size;
  }
  if (is_extension_header(protocol)) return false;
  *tag |= protocol;
  return parse_transport(ctx, frame, IPPROTO_ICMPV6) || excuse_pseudowire(frame);
}

static __always_inline bool parse_arp(const weir_context* ctx, struct frame* frame) {
  const __u8* header = peek(ctx, frame, 8);
  if (!header) return false;
  const __u32 hardware = be16(header);
  if ((hardware != 1 && hardware != 6) || be32(header + 2) != (ETH_P_IP << 16 | 0x0604)) return true;
  header = peek(ctx, frame, 28);
  if (!header) return false;
  frame->word[WEIR_WORD_TAG] = WEIR_TAG_ARP;
  frame->word[WEIR_WORD_TRANSPORT] = be16(header + 6);
  frame->word[WEIR_WORD_SRC] = be32(header + 14);
  frame->word[WEIR_WORD_DST] = be32(header + 24);
  return true;
}

static __always_inline bool is_vlan_type(__u32 type) {
  return type == ETH_P_8021Q || type == ETH_P_8021AD || type == ETH_P_QINQ1;
}

// Fills a frame that is zero but for its length, end and port. Returns 0 if it is malformed. Being global,
// this is verified once and apart from its caller.
__noinline int weir_parse(weir_context* ctx, struct frame* frame) {
  if (!frame) return 0;
  const __u8* header = peek(ctx, frame, ETH_HLEN);
  if (!header) return 0;
  frame->word[WEIR_WORD_DST_MAC] = be32(header);
  frame->word[WEIR_WORD_SRC_MAC] = be32(header + 6);
  frame->word[WEIR_WORD_MAC_TAILS] = be16(header + 4) << 16 | be16(header + 10);
  __u32 type = be16(header + 12);
  frame->at = ETH_HLEN;

  for (int tags = 0; tags < 2 && is_vlan_type(type); ++tags) {
    header = peek(ctx, frame, 4);
    if (!header) return 0;
    frame->word[WEIR_WORD_VLANS] |= tags == 0 ? be16(header) << 16 : be16(header);
    frame->word[WEIR_WORD_LINK] |=
        tags == 0 ? WEIR_LINK_VLAN | (type >> 11 & 3) << WEIR_LINK_TAG_KIND_SHIFT : WEIR_LINK_INNER_VLAN;
    type = be16(header + 2);
    frame->at += 4;
  }
  if (is_vlan_type(type)) return 0;
  if (type >= ETH_P_802_3_MIN) frame->word[WEIR_WORD_LINK] |= WEIR_LINK_HAS_TYPE | type;

  if (type == ETH_P_PPP_SES || type == ETH_P_MPLS_UC || type == ETH_P_MPLS_MC) {
    type = weir_unwrap(ctx, frame, type);
    if (type == IS_MALFORMED) return 0;
  }
  if (type == ETH_P_IP) return parse_ipv4(ctx, frame);
  if (type == ETH_P_IPV6) return parse_ipv6(ctx, frame);
  return type != ETH_P_ARP || parse_arp(ctx, frame);
}
