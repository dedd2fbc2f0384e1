// The short way for what floods mostly are: plain TCP or UDP against a list of addresses. It keeps to
// registers and makes no call of its own, which halves the cost. Where it is unsure, the long way decides.
#pragma once

#include "decide.h"

enum shortcut { SHORTCUT_UNSURE, SHORTCUT_DROPPED, SHORTCUT_TO_SOCKET };

// `room` is how many bytes the IP header gives it.
static __always_inline bool is_plain_transport(const __u8* header, const __u8* end, __u32 protocol,
                                               __u32 room) {
  if (protocol == IPPROTO_UDP) return room >= 8;
  return protocol == IPPROTO_TCP && room >= 20 && header + 20 <= end && header[12] >> 4 >= 5;
}

static __always_inline bool may_be_host(const struct weir_host_table* host, __u32 protocol,
                                        const __u8* source, const __u8* transport) {
  return host && (host->ports[protocol == IPPROTO_TCP ? 1 : 0][be16(transport + 2) >> WEIR_SCREEN_SHIFT] |
                  host->sources[be16(source) >> WEIR_SCREEN_SHIFT]);
}

// `ip` is the header of a whole TCP or UDP packet that is not `host`'s.
static __always_inline enum shortcut drop_listed(struct xdp_md* ctx, __u32 port, __u64 the_switch,
                                                 const __u8* ip, bool ipv6, __u32 length) {
  const __u32 limit = the_switch;
  if (UNLIKELY(limit == 0)) return SHORTCUT_TO_SOCKET;
  const __u32 side = side_of(the_switch);
  union weir_page* page = first_page(side);
  const __u64 queue = ctx->rx_queue_index;
  if (UNLIKELY(queue >= WEIR_MAX_QUEUES)) return SHORTCUT_UNSURE;
  const struct weir_list* list = &page->plan.lists[page->plan.class_of[port % WEIR_MAX_PORTS][queue]];
  asm("" : "+r"(list));
  if (UNLIKELY(list->key == WEIR_KEY_NONE)) return list->rest < limit ? SHORTCUT_UNSURE : SHORTCUT_TO_SOCKET;

  __u32 rank;
  if (ipv6) {
    const __u64* address = (const __u64*)(list->key == WEIR_KEY_SRC ? ip + 8 : ip + 24);
    rank = wide_rank(page, side, &list->wide, bpf_be64_to_cpu(address[0]), bpf_be64_to_cpu(address[1]));
  } else {
    rank = narrow_rank(page, side, &list->narrow, be32(list->key == WEIR_KEY_SRC ? ip + 12 : ip + 16));
  }
  if (UNLIKELY(rank >= limit)) return list->rest < limit ? SHORTCUT_UNSURE : SHORTCUT_TO_SOCKET;
  // Changes and captures need the whole key.
  if (UNLIKELY(rank > list->rest || the_switch >> WEIR_SWITCH_SIDE_SHIFT > 1)) return SHORTCUT_UNSURE;
  if (UNLIKELY(rank % 2 == 0)) return SHORTCUT_UNSURE;
  if (UNLIKELY(!count_verdict(page, side, list->cell, rank / 2, length))) return SHORTCUT_TO_SOCKET;
  offer_to_stream(ctx, rank / 2, side, ipv6 ? be32(ip + 8) ^ be32(ip + 12) ^ be32(ip + 20) : be32(ip + 12),
                  true);
  return SHORTCUT_DROPPED;
}

// Takes only frames that weir_parse finds well formed, without tags, options, extensions or fragments.
static __always_inline enum shortcut try_shortcut(struct xdp_md* ctx, __u32 port, __u64 the_switch,
                                                  const struct weir_host_table* host, __u32 length) {
  const __u8* ip = (const __u8*)(long)ctx->data + ETH_HLEN;
  const __u8* end = (const __u8*)(long)ctx->data_end;
  if (UNLIKELY(ip + 28 > end)) return SHORTCUT_UNSURE;
  const __u16 type = *(const __u16*)(ip - 2);
  if (__builtin_expect(type == bpf_htons(ETH_P_IP), 1)) {
    const __u32 total = be16(ip + 2);
    if (UNLIKELY(ip[0] != 0x45 || *(const __u16*)(ip + 6) & bpf_htons(0x3fff) || total < 20 ||
                 ETH_HLEN + total > length || !is_plain_transport(ip + 20, end, ip[9], total - 20) ||
                 may_be_host(host, ip[9], ip + 12, ip + 20))) {
      return SHORTCUT_UNSURE;
    }
    return drop_listed(ctx, port, the_switch, ip, false, length);
  }
  if (type != bpf_htons(ETH_P_IPV6) || ip + 48 > end) return SHORTCUT_UNSURE;
  const __u32 payload = be16(ip + 4);
  if (UNLIKELY(ip[0] >> 4 != 6 || ETH_HLEN + 40 + payload > length ||
               !is_plain_transport(ip + 40, end, ip[6], payload) ||
               may_be_host(host, ip[6], ip + 8, ip + 40))) {
    return SHORTCUT_UNSURE;
  }
  return drop_listed(ctx, port, the_switch, ip, true, length);
}
