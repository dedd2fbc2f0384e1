// Reads what a parsed frame says of its connection, and finds that in the host's table. It is the twin of
// modules/conntrack/reader.cpp, for XDP and tc alike.
#pragma once

#include "../../modules/conntrack/host_format.h"
#include "parse.h"

// One slot. It is empty unless the rules track connections.
struct {
  __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
  __uint(key_size, sizeof(__u32));
  __uint(value_size, sizeof(__u32));
  __uint(max_entries, 1);
  __array(
      values, struct {
        __uint(type, BPF_MAP_TYPE_ARRAY);
        __uint(key_size, sizeof(__u32));
        __uint(value_size, sizeof(union weir_connections_value));
        __uint(max_entries, 1);
        __uint(map_flags, BPF_F_INNER_MAP | BPF_F_MMAPABLE);
      });
} weir_tracked SEC(".maps");

enum shape { SHAPE_UNTRACKED, SHAPE_INVALID, SHAPE_PLAIN, SHAPE_ERROR, SHAPE_UNUSUAL };

struct reading {
  union weir_tuple tuple;
  struct weir_segment segment;
};

static __always_inline void invert(union weir_tuple* tuple) {
#pragma unroll
  for (int i = 0; i < 8; i += 2) {
    const __u32 source = tuple->parts.addresses[i];
    tuple->parts.addresses[i] = tuple->parts.addresses[i + 1];
    tuple->parts.addresses[i + 1] = source;
  }
  tuple->parts.ports = tuple->parts.ports << 16 | tuple->parts.ports >> 16;
  if (tuple->parts.kind & (WEIR_KIND_QUERY | WEIR_KIND_ANSWER))
    tuple->parts.kind ^= WEIR_KIND_QUERY | WEIR_KIND_ANSWER;
}

static __always_inline bool read_query(const __u8* icmp, bool ipv6, union weir_tuple* tuple) {
  const __u32 type = icmp[0];
  const bool timestamp = !ipv6 && (type == 13 || type == 14);
  const bool asks = timestamp ? type == 13 : type == (ipv6 ? 128 : 8);
  if (!timestamp && !asks && type != (ipv6 ? 129 : 0)) return false;
  tuple->parts.kind |= (asks ? WEIR_KIND_QUERY : WEIR_KIND_ANSWER) | (timestamp ? WEIR_KIND_TIMESTAMP : 0);
  tuple->parts.ports = be16(icmp + 4) << (asks ? 16 : 0);
  return true;
}

// Takes only quotes without options or extensions. `tuple` has the error's own addresses.
static __always_inline enum shape read_error(const weir_context* ctx, const struct frame* frame, bool ipv6,
                                             union weir_tuple* tuple) {
  __u32* addresses = tuple->parts.addresses;
  __u32 protocol;
  __u32 strangers = 0;  // it must go to the quoted packet's sender
  const __u8* transport;
  if (ipv6) {
    const __u8* ip = peek(ctx, frame, 56);
    if (!ip) return SHAPE_UNUSUAL;
    ip += 8;
    if (ip[0] >> 4 != 6 || is_extension_header(ip[6])) return SHAPE_UNUSUAL;
#pragma unroll
    for (int part = 0; part < 4; ++part) {
      strangers |= addresses[2 * part + 1] ^ be32(ip + 8 + 4 * part);
      addresses[2 * part] = addresses[2 * part + 1];
      addresses[2 * part + 1] = be32(ip + 24 + 4 * part);
      asm volatile("" : "+r"(strangers) : : "memory");  // or all is loaded first, and kept on the stack
    }
    protocol = ip[6];
    transport = ip + 40;
  } else {
    const __u8* ip = peek(ctx, frame, 36);
    if (!ip) return SHAPE_UNUSUAL;
    ip += 8;
    if (ip[0] != 0x45 || be16(ip + 6) & 0x1fff) return SHAPE_UNUSUAL;
    strangers = addresses[1] ^ be32(ip + 12);
    addresses[0] = addresses[1];
    addresses[1] = be32(ip + 16);
    protocol = ip[9];
    transport = ip + 20;
  }
  if (strangers != 0) return SHAPE_INVALID;
  tuple->parts.kind = protocol | (ipv6 ? WEIR_KIND_IPV6 : 0);
  if (protocol == (ipv6 ? IPPROTO_ICMPV6 : IPPROTO_ICMP)) {
    if (!read_query(transport, ipv6, tuple)) return SHAPE_INVALID;
  } else if (protocol == IPPROTO_TCP || protocol == IPPROTO_UDP || protocol == IPPROTO_SCTP) {
    tuple->parts.ports = be32(transport);
  }
  invert(tuple);
  return SHAPE_ERROR;
}

static __always_inline enum shape read_icmp(const weir_context* ctx, const struct frame* frame,
                                            union weir_tuple* tuple) {
  const __u32 tag = frame->word[WEIR_WORD_TAG];
  const bool ipv6 = tag & WEIR_TAG_IPV6;
  const __u32 type = frame->word[WEIR_WORD_TRANSPORT] >> 8;
  // Multicast listeners and neighbour discovery.
  if (ipv6 && ((type >= 130 && type <= 137) || type == 143)) return SHAPE_UNTRACKED;
  if (ipv6 ? type < 128 : (type >= 3 && type <= 5) || type == 11 || type == 12)
    return tag & WEIR_TAG_FRAGMENT ? SHAPE_INVALID : read_error(ctx, frame, ipv6, tuple);
  const __u8* icmp = peek(ctx, frame, 8);
  return icmp && read_query(icmp, ipv6, tuple) ? SHAPE_PLAIN : SHAPE_INVALID;
}

// Fills a zeroed reading. Later fragments are unusual.
__noinline int weir_read_connection(weir_context* ctx, const struct frame* frame, struct reading* reading) {
  if (!frame || !reading) return SHAPE_UNUSUAL;
  const __u32 tag = frame->word[WEIR_WORD_TAG];
  if (!(tag & WEIR_TAG_IP)) return SHAPE_UNTRACKED;
  if ((tag & (WEIR_TAG_FRAGMENT | WEIR_TAG_FIRST_FRAGMENT)) == WEIR_TAG_FRAGMENT) return SHAPE_UNUSUAL;
#pragma unroll
  for (int i = 0; i < 8; ++i) reading->tuple.parts.addresses[i] = frame->word[WEIR_WORD_SRC + i];
  reading->tuple.parts.kind = tag & (0xff | WEIR_KIND_IPV6);
  if (tag & WEIR_TAG_ICMP) return read_icmp(ctx, frame, &reading->tuple);
  reading->tuple.parts.ports = frame->word[WEIR_WORD_PORTS];
  if (!(tag & WEIR_TAG_TCP)) return SHAPE_PLAIN;

  const __u8* tcp = peek(ctx, frame, 20);
  if (!tcp) return SHAPE_UNUSUAL;
  const __u32 flags = tcp[13] & (WEIR_TCP_FIN | WEIR_TCP_SYN | WEIR_TCP_RST | WEIR_TCP_ACK);
  reading->segment.flags = flags;
  reading->segment.sequence = be32(tcp + 4);
  reading->segment.acknowledged = be32(tcp + 8);
  reading->segment.length = frame->end - frame->at - (tcp[12] >> 4) * 4 + (flags & 1) + (flags >> 1 & 1);
  const __u32 others = flags & ~WEIR_TCP_ACK;
  const bool is_sound =
      others == WEIR_TCP_SYN || others == WEIR_TCP_RST || (flags & WEIR_TCP_ACK && others <= WEIR_TCP_FIN);
  return is_sound ? SHAPE_PLAIN : SHAPE_INVALID;
}

static __always_inline void* connection_table(void) {
  const __u32 zero = 0;
  return bpf_map_lookup_elem(&weir_tracked, &zero);
}

static __always_inline union weir_connections_value* table_value(void* table, __u32 place) {
  return bpf_map_lookup_elem(table, &place);
}

// An entry goes by its bucket's place times WEIR_CONNECTION_WAYS, plus its way. No entry has the number 0.
// This finds one that has expired too.
__noinline __u32 weir_find_connection(const union weir_tuple* tuple, __u64 hash, __u32 bucket_mask) {
  void* table = connection_table();
  if (!table || !tuple) return 0;
#pragma unroll
  for (__u32 choice = 0; choice < 2; ++choice) {
    const __u32 place = weir_bucket_place(hash, choice, bucket_mask);
    const union weir_connections_value* value = table_value(table, place);
    if (!value) return 0;
    const __u32 way = weir_find_mark(&value->bucket, weir_tuple_mark(hash));
    if (way < WEIR_CONNECTION_WAYS && weir_is_same_tuple(&value->bucket.ways[way].tuple, tuple))
      return place * WEIR_CONNECTION_WAYS + way;
  }
  return 0;
}

// The ct_state of a packet that comes in, or 0 if the entry has expired or been taken for another.
__noinline __u32 weir_judge_member(const struct reading* reading, __u32 entry, __u32 mark, int is_error) {
  void* table = connection_table();
  const union weir_connections_value* value = table ? table_value(table, entry / WEIR_CONNECTION_WAYS) : 0;
  if (!value || !reading) return 0;
  const struct weir_bucket* bucket = &value->bucket;
  const __u64 way = entry % WEIR_CONNECTION_WAYS;
  if (bucket->expires[way] <= bpf_ktime_get_coarse_ns()) return 0;
  const __u32 state =
      weir_state_of_member(&bucket->ways[way], bucket->classes[way], &reading->segment, is_error);
  asm volatile("" : : : "memory");
  return bucket->marks[way] == mark ? state : 0;
}
