// The flow table: repeats what the workers would do with the packets of a busy flow, and shows user space a
// sample of the others.
#pragma once

#include "flow_format.h"
#include "settings.h"
#include "shortcut.h"

// Both are shared by all ports.
struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(key_size, sizeof(__u32));
  __uint(value_size, sizeof(struct weir_flow_table));
  __uint(max_entries, 1);
  __uint(map_flags, BPF_F_MMAPABLE);
} weir_flows SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_RINGBUF);
  __uint(max_entries, WEIR_FLOW_RING_BYTES);
} weir_misses SEC(".maps");

#define UNDECIDED (-1)  // in place of an XDP action
#define TCP_FIN_SYN_RST 0x07
#define MACS_SIZE 12
#define TAG_SIZE 4

static __always_inline __u32 raw32(const __u8* from) { return *(const __u32*)from; }

static __always_inline void copy_words(void* to, const void* from, int count) {
#pragma unroll
  for (int i = 0; i < count; ++i) ((weir_flow_word*)to)[i] = ((const weir_flow_word*)from)[i];
}

// The start and the end of a connection are always the workers'.
static __always_inline bool read_flow_ports(const __u8* header, const __u8* end, __u32 protocol, __u32 room,
                                            struct weir_flow_key* key) {
  if (!is_plain_transport(header, end, protocol, room)) return false;
  key->ports = raw32(header);
  if (protocol == IPPROTO_UDP) return true;
  if (header + 20 > end) return false;
  key->kind |= WEIR_FLOW_TCP | (be16(header + 12) & WEIR_FLOW_TCP_FLAGS);
  return !(key->kind & TCP_FIN_SYN_RST);
}

// Fills a zeroed key. Takes only frames that weir_parse finds well formed, without options, extensions,
// fragments or long padding.
static __always_inline bool read_flow(struct xdp_md* ctx, struct weir_flow_key* key) {
  const __u8* at = (const __u8*)(long)ctx->data;
  const __u8* end = (const __u8*)(long)ctx->data_end;
  __u32 room = end - at;
  if (at + ETH_HLEN + 28 > end || room > 0xffff || ctx->rx_queue_index >= WEIR_MAX_QUEUES) return false;
  key->length = room;
  key->queue = ctx->rx_queue_index;
  copy_words(key->macs, at, 3);
  at += MACS_SIZE;
  room -= ETH_HLEN;
  for (int tag = 0; tag < 2 && is_vlan_type(be16(at)); ++tag) {
    key->tags[tag] = raw32(at);
    at += TAG_SIZE;
    room -= TAG_SIZE;
  }
  const __u32 type = be16(at);
  const __u8* ip = at + 2;
  if (ip + 28 > end) return false;
  if (type == ETH_P_IP) {
    const __u32 total = be16(ip + 2);
    const __u32 padding = room - total;  // wraps round if the frame is too short
    if (ip[0] != 0x45 || be16(ip + 6) & 0x3fff || total < 20 || padding > WEIR_FLOW_MOST_PADDING)
      return false;
    key->details = padding << WEIR_FLOW_PADDING_SHIFT | dont_fragment_bit(be16(ip + 6));
    key->tos = ip[1];
    key->ttl = ip[8];
    copy_words(key->addresses, ip + 12, 2);
    return read_flow_ports(ip + 20, end, ip[9], total - 20, key);
  }
  if (type != ETH_P_IPV6 || ip + 48 > end || ip[0] >> 4 != 6) return false;
  const __u32 padding = room - 40 - be16(ip + 4);
  if (padding > WEIR_FLOW_MOST_PADDING) return false;
  key->details = padding << WEIR_FLOW_PADDING_SHIFT | (be32(ip) & WEIR_IP_LABEL);
  key->kind = WEIR_FLOW_IPV6;
  key->tos = be16(ip) >> 4;
  key->ttl = ip[7];
  copy_words(key->addresses, ip + 8, 8);
  return read_flow_ports(ip + 40, end, ip[6], be16(ip + 4), key);
}

// RFC 1624. Zero in UDP stands for no checksum.
static __always_inline void add_to_checksum(__u8* field, __u32 change, bool udp) {
  const __u16 old = *(__u16*)field;
  if (change == 0 || (udp && old == 0)) return;
  const __u32 sum = (__u16)~old + change;
  const __u16 checksum = ~(sum + (sum >> 16));
  *(__u16*)field = udp && checksum == 0 ? 0xffff : checksum;
}

static __always_inline void rewrite_ports(__u8* header, const __u8* end,
                                          const struct weir_flow_decision* decision) {
  *(__u32*)header = decision->after.ports;
  if (!(decision->after.kind & WEIR_FLOW_TCP)) {
    add_to_checksum(header + 6, decision->transport_sum, true);
  } else if (header + 20 <= end) {
    add_to_checksum(header + 16, decision->transport_sum, false);
  }
}

// The frame has its new length already. It held the flow's key, so its bounds are tested only for the
// verifier.
__noinline int weir_rewrite_flow(struct xdp_md* ctx, const struct weir_flow_decision* decision) {
  __u8* at = (__u8*)(long)ctx->data;
  const __u8* end = (const __u8*)(long)ctx->data_end;
  if (!decision || at + ETH_HLEN + 28 > end) return 0;
  const struct weir_flow_key* after = &decision->after;
  copy_words(at, after->macs, 3);
  at += MACS_SIZE;
  for (int tag = 0; tag < 2 && after->tags[tag] != 0; ++tag, at += TAG_SIZE) *(__u32*)at = after->tags[tag];
  __u8* ip = at + 2;
  if (after->kind & WEIR_FLOW_IPV6) {
    if (ip + 48 > end) return 0;
    *(__u16*)ip = bpf_htons((be16(ip) & 0xf00f) | after->tos << 4);
    ip[7] = after->ttl;
    copy_words(ip + 8, after->addresses, 8);
    rewrite_ports(ip + 40, end, decision);
  } else if (ip + 28 <= end) {
    ip[1] = after->tos;
    ip[8] = after->ttl;
    copy_words(ip + 12, after->addresses, 2);
    add_to_checksum(ip + 10, decision->ip_sum, false);
    rewrite_ports(ip + 20, end, decision);
  }
  return 0;
}

static __always_inline bool is_same_flow(const struct weir_flow_key* one, const struct weir_flow_key* other) {
  __u32 difference = 0;
#pragma unroll
  for (int i = 0; i < WEIR_FLOW_KEY_WORDS; ++i)
    difference |= ((const weir_flow_word*)one)[i] ^ ((const weir_flow_word*)other)[i];
  return difference == 0;
}

static __always_inline struct weir_flow* find_flow(struct weir_flow_table* table,
                                                   const struct weir_flow_key* key, __u64 state) {
  const __u64 hash = weir_flow_hash(key, table->secret);
  const __u32 mark = weir_flow_mark(hash, state);
  __u64 slot = weir_flow_first_slot(hash);
  const volatile __u32* marks = &table->marks[slot];
  int way = 0;
  while (marks[way] != mark) {
    if (++way == WEIR_FLOW_WAYS) return 0;
  }
  slot += way;
  asm volatile("" : "+r"(slot) : : "memory");  // the entry is read only after its mark
  struct weir_flow* flow = &table->flows[slot % WEIR_FLOW_SLOTS];
  return flow->state == state && is_same_flow(&flow->key, key) ? flow : 0;
}

// An unfinished checksum holds the sum of the pseudo-header alone. The workers finish it. The frame has this
// key.
__noinline int weir_is_unfinished(struct xdp_md* ctx, const struct weir_flow_key* key) {
  if (!key) return 1;
  const __u8* ip = (const __u8*)(long)ctx->data + ETH_HLEN;
  if (key->tags[0] != 0) ip += key->tags[1] != 0 ? 2 * TAG_SIZE : TAG_SIZE;
  const bool ipv6 = key->kind & WEIR_FLOW_IPV6;
  const bool tcp = key->kind & WEIR_FLOW_TCP;
  const __u8* field = ip + (ipv6 ? 40 : 20) + (tcp ? 16 : 6);
  const __u8* end = (const __u8*)(long)ctx->data_end;
  if (ip + 6 > end || field + 2 > end) return 1;
  const __u32 size = ipv6 ? be16(ip + 4) : be16(ip + 2) - 20;
  __u64 sum = bpf_htonl(size + (tcp ? IPPROTO_TCP : IPPROTO_UDP));
#pragma unroll
  for (int i = 0; i < 8; ++i) sum += key->addresses[i];
  return sum % 0xffff == *(const __u16*)field % 0xffffU;
}

// Each flow here is busy, so its slot will do for both its source and its rule.
__noinline int weir_stream_flow(struct xdp_md* ctx, __u32 slot, int dropped) {
  offer_to_stream(ctx, slot, WEIR_FROM_FLOW_TABLE, slot, dropped);
  return 0;
}

// On a miss the frame is as it was, and nothing has been counted.
static __always_inline int apply_flow(struct xdp_md* ctx, const struct weir_flow_table* table,
                                      struct weir_flow* flow, __u32 length) {
  // A lease that has ended wraps round. One from another clock, in a time namespace, is refused too.
  if (table->lease_end - bpf_ktime_get_coarse_ns() > WEIR_LONGEST_LEASE) return UNDECIDED;
  const struct weir_flow_decision* decision = &flow->decision;
  const struct weir_flow_exit* exit = &table->exits[decision->exit];
  const __u32 action = decision->action;
  if (action >= XDP_TX) {
    // The kernel allows for one tag beside the MTU. The workers send or count what is longer.
    const __u32 link_size = ETH_HLEN + (decision->after.tags[0] != 0 ? TAG_SIZE : 0);
    if (length + decision->growth > exit->mtu + link_size) return UNDECIDED;
    if (action == XDP_REDIRECT && bpf_get_smp_processor_id() >= exit->cpus) return UNDECIDED;
  }
  if (settings.leaves_checksums && (action >= XDP_TX || decision->rewrites) &&
      weir_is_unfinished(ctx, &flow->key)) {
    return UNDECIDED;
  }
  weir_stream_flow(ctx, flow->slot, action == XDP_DROP);
  if (decision->rewrites) {
    if (decision->growth != 0 && bpf_xdp_adjust_head(ctx, -decision->growth) != 0) return UNDECIDED;
    weir_rewrite_flow(ctx, decision);
  }
  // In generic mode several CPUs may serve one queue.
  __sync_fetch_and_add(&flow->traffic.packets, 1);
  __sync_fetch_and_add(&flow->traffic.bytes, length);
  return action == XDP_REDIRECT ? bpf_redirect(exit->ifindex, 0) : action;
}

__noinline int weir_follow_flow(struct xdp_md* ctx, struct weir_flow_table* table, __u64 state, __u32 port) {
  struct weir_flow_key key = {.port = port};
  if (!table || !read_flow(ctx, &key)) return UNDECIDED;
  const __u32 length = key.length;
  weir_flow_narrow(&key, state);
  struct weir_flow* flow = find_flow(table, &key, state);
  return flow ? apply_flow(ctx, table, flow, length) : UNDECIDED;
}

__noinline int weir_sample_miss(struct xdp_md* ctx, __u32 port) {
  struct weir_flow_key key = {.port = port};
  if (read_flow(ctx, &key)) bpf_ringbuf_output(&weir_misses, &key, sizeof key, BPF_RB_NO_WAKEUP);
  return 0;
}

// An XDP action, or UNDECIDED. An empty table costs a subtraction.
static __always_inline int flow_action(struct xdp_md* ctx, __u32 port) {
  const __u32 zero = 0;
  struct weir_flow_table* table = bpf_map_lookup_elem(&weir_flows, &zero);
  if (!table) return UNDECIDED;
  const __u64 state = *(const volatile __u64*)&table->state;
  const int action = state != 0 ? weir_follow_flow(ctx, table, state, port) : UNDECIDED;
  if (action != UNDECIDED) return action;
  __u32* countdown = &table->countdowns[(port * 64 + ctx->rx_queue_index) % WEIR_COUNTDOWNS].left;
  const __u32 step = table->sample_step;
  if (*countdown >= step) {
    *countdown -= step;
  } else {
    *countdown = bpf_get_prandom_u32() % WEIR_COUNTDOWN_RANGE;
    weir_sample_miss(ctx, port);
  }
  return UNDECIDED;
}
