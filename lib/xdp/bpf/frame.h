// A frame's key, and how far the parser has come in its bytes.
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
  volatile __u16 at;
  __u16 fragment_id;   // of a fragment; for IPv6, the lower half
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
