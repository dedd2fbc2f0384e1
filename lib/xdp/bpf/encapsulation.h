// The twin of packet/encapsulation.cpp: finds IP inside a PPPoE session and behind MPLS labels.
#pragma once

#include "frame.h"

#define PPPOE_HEADER_SIZE 6
#define PPP_IPV4 0x21
#define PPP_IPV6 0x57
#define PPP_MPLS_UNICAST 0x281
#define PPP_MPLS_MULTICAST 0x283
#define BOTTOM_OF_STACK 0x100

// Each function here returns the Ethernet type of the IP packet that `at` has come to, or one of these.
#define HOLDS_NO_IP 0
#define IS_MALFORMED 1

static __always_inline __u32 ipv4_behind_labels(const weir_context* ctx, const struct frame* frame,
                                                const __u8* ip) {
  const __u32 size = (ip[0] & 0xf) * 4;
  const __u32 total = be16(ip + 2);
  if (size < 20 || total < size || !has(frame, total)) return HOLDS_NO_IP;
  __u64 sum = 0;
  for (__u32 at = 0; at < size; at += 4, ip += 4) {
    asm volatile("" : "+r"(ip));  // or the compiler reads by another pointer than the one it has tested
    if (ip + 4 > (const __u8*)(long)ctx->data_end) return IS_MALFORMED;
    sum += *(const __u32*)ip;
  }
  return sum % 0xffff == 0 ? ETH_P_IP : HOLDS_NO_IP;
}

// Being global, it is verified once, and not for each depth of the stack.
__noinline __u32 weir_behind_labels(weir_context* ctx, const struct frame* frame) {
  if (!frame || !has(frame, 20)) return HOLDS_NO_IP;
  const __u8* ip = peek(ctx, frame, 20);
  if (!ip) return IS_MALFORMED;
  if (ip[0] >> 4 == 6) return has(frame, 40 + be16(ip + 4)) ? ETH_P_IPV6 : HOLDS_NO_IP;
  return ip[0] >> 4 == 4 ? ipv4_behind_labels(ctx, frame, ip) : HOLDS_NO_IP;
}

// `type` is that of PPPoE or of MPLS.
__noinline __u32 weir_unwrap(weir_context* ctx, struct frame* frame, __u32 type) {
  if (!frame) return IS_MALFORMED;
  const __u8* header;
  if (type == ETH_P_PPP_SES) {
    header = peek(ctx, frame, PPPOE_HEADER_SIZE + 2);
    if (!header) return IS_MALFORMED;
    const bool is_compressed = header[PPPOE_HEADER_SIZE] & 1;
    const __u32 protocol = is_compressed ? header[PPPOE_HEADER_SIZE] : be16(header + PPPOE_HEADER_SIZE);
    const __u32 size = PPPOE_HEADER_SIZE + (is_compressed ? 1 : 2);
    const __u32 end = PPPOE_HEADER_SIZE + be16(header + 4);
    if (end < size || !end_after(frame, end)) return IS_MALFORMED;
    frame->word[WEIR_WORD_LINK] |= WEIR_LINK_PPPOE;
    frame->word[WEIR_WORD_MPLS] = be16(header + 2) << 16 | protocol;
    frame->at += size;
    if (protocol == PPP_IPV4) return ETH_P_IP;
    if (protocol == PPP_IPV6) return ETH_P_IPV6;
    if (protocol != PPP_MPLS_UNICAST && protocol != PPP_MPLS_MULTICAST) return HOLDS_NO_IP;
  } else {
    header = peek(ctx, frame, 4);
    if (!header) return IS_MALFORMED;
    frame->word[WEIR_WORD_LINK] |= WEIR_LINK_MPLS;
    frame->word[WEIR_WORD_MPLS] = be32(header);
  }
  for (int labels = 0; labels < WEIR_MAX_LABELS; ++labels) {
    header = peek(ctx, frame, 4);
    if (!header) return IS_MALFORMED;
    frame->at += 4;
    if (be32(header) & BOTTOM_OF_STACK) return weir_behind_labels(ctx, frame);
  }
  return IS_MALFORMED;
}
