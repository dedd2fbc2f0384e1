// The twin of packet/parser.cpp for XDP: the same key from the same frame. tests/xdp holds them together.
#pragma once

#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/in6.h>
#include <stdbool.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#include "shared.h"

#define LONGEST_PLAIN_FRAME 1522

#ifdef WEIR_IN_TC
#define weir_context struct __sk_buff
#else
#define weir_context struct xdp_md
#endif

struct frame {
  __u32 word[WEIR_WORDS];
  // Kept in memory, whose values the verifier does not follow. It would otherwise walk each mix of headers.
  volatile __u32 at;
  volatile __u32 end;  // leaves out Ethernet padding once the IP length is known
};

static __always_inline __u32 be16(const __u8* from) { return bpf_ntohs(*(const __u16*)from); }
static __always_inline __u32 be32(const __u8* from) { return bpf_ntohl(*(const __u32*)from); }

static __always_inline bool has(const struct frame* frame, __u32 size) {
  return frame->end - frame->at >= size;
}

// The next `size` bytes, or null if the frame ends first.
static __always_inline const __u8* peek(const weir_context* ctx, const struct frame* frame, __u32 size) {
  if (!has(frame, size)) return 0;
  // No header starts this far in, so the mask only tells the verifier so.
  const __u8* bytes = (const __u8*)(long)ctx->data + (frame->at & 0x7fff);
  return bytes + size <= (const __u8*)(long)ctx->data_end ? bytes : 0;
}

static __always_inline bool end_after(struct frame* frame, __u32 packet_size) {
  if (!has(frame, packet_size)) return false;
  frame->end = frame->at + packet_size;
  return true;
}

static __always_inline bool is_oversized(const struct frame* frame) {
  return frame->word[WEIR_WORD_LENGTH] > LONGEST_PLAIN_FRAME;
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
    if (!header) return false;
    __u32 size = protocol == IPPROTO_AH ? (header[1] + 2) * 4 : (header[1] + 1) * 8;
    if (protocol == IPPROTO_FRAGMENT) {
      if ((be16(header + 2) & 0xfff8) != 0) {
        *tag = (*tag & ~WEIR_TAG_FIRST_FRAGMENT) | WEIR_TAG_FRAGMENT | header[0];
        frame->word[WEIR_WORD_IP_MORE] |= ~(__u32)header[3] << 21 & WEIR_IP_LAST_FRAGMENT;  // M is clear
        return true;
      }
      *tag |= WEIR_TAG_FRAGMENT | WEIR_TAG_FIRST_FRAGMENT;
      size = 8;
    }
    if (!has(frame, size)) return false;
    protocol = header[0];
    frame->at += size;
  }
  if (is_extension_header(protocol)) return false;
  *tag |= protocol;
  return parse_transport(ctx, frame, IPPROTO_ICMPV6);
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
    frame->word[WEIR_WORD_LINK] |= tags == 0 ? WEIR_LINK_VLAN : WEIR_LINK_INNER_VLAN;
    type = be16(header + 2);
    frame->at += 4;
  }
  if (is_vlan_type(type)) return 0;
  if (type >= ETH_P_802_3_MIN) frame->word[WEIR_WORD_LINK] |= WEIR_LINK_HAS_TYPE | type;

  if (type == ETH_P_IP) return parse_ipv4(ctx, frame);
  if (type == ETH_P_IPV6) return parse_ipv6(ctx, frame);
  if (type == ETH_P_ARP) return parse_arp(ctx, frame);
  if (type == ETH_P_MPLS_UC || type == ETH_P_MPLS_MC) {
    header = peek(ctx, frame, 4);
    if (!header) return 0;
    frame->word[WEIR_WORD_LINK] |= WEIR_LINK_MPLS;
    frame->word[WEIR_WORD_MPLS] = be32(header);
  }
  return 1;
}
