// The table of this host's own connections, as it lies in a BPF map. Only the tc programs of
// xdp/bpf/tracker.c write entries, since only they see both directions. XDP and the workers both read them
// with the functions here, so they always agree. It is C, for that reason.
//
// The map outlasts the daemon. Any change to its layout needs a new WEIR_CONNECTIONS_NAME.
#pragma once

#include <linux/types.h>

#define WEIR_CONNECTIONS_NAME "weir_conns_v1"
#define WEIR_INLINE static inline __attribute__((always_inline))

// As in packet/ct_state.h.
#define WEIR_CT_NEW 0x01
#define WEIR_CT_ESTABLISHED 0x02
#define WEIR_CT_RELATED 0x04
#define WEIR_CT_REPLY 0x08
#define WEIR_CT_INVALID 0x10
#define WEIR_CT_TRACKED 0x20

// A tuple's `kind` is the protocol and these bits, as in tuple.h.
#define WEIR_KIND_IPV6 (1U << 11)
#define WEIR_KIND_QUERY (1U << 16)
#define WEIR_KIND_ANSWER (1U << 17)
#define WEIR_KIND_TIMESTAMP (1U << 18)

#define WEIR_TCP_FIN 0x01
#define WEIR_TCP_SYN 0x02
#define WEIR_TCP_RST 0x04
#define WEIR_TCP_ACK 0x10

#define WEIR_TUPLE_WORDS 10
#define WEIR_CONNECTION_WAYS 8

// Always as the packets that come in have it.
union weir_tuple {
  struct {
    __u32 addresses[8];  // 32 bits at a time, the source's and then the destination's
    __u32 ports;
    __u32 kind;
  } parts;
  __u32 words[WEIR_TUPLE_WORDS];
};

// All zero unless it is TCP.
struct weir_segment {
  __u32 flags;  // only the four above
  __u32 sequence;
  __u32 acknowledged;
  __u32 length;  // in sequence numbers
};

#define WEIR_PEER_SEEN 1
#define WEIR_PEER_SYN 2  // so its numbers are known from the start
#define WEIR_PEER_ACK 4
#define WEIR_PEER_FIN 8
#define WEIR_PEER_RST 16

// What one end has sent.
struct weir_peer {
  __u32 end;           // behind its highest sequence number
  __u32 acknowledged;  // the highest
  __u32 window;        // the largest
  __u8 scale;
  __u8 flags;
  __u8 unused[2];
};

struct weir_connection {
  union weir_tuple tuple;
  struct weir_peer remote;
  struct weir_peer host;
  __u32 host_start;  // the number of the host's SYN
  __u8 host_opened;
  __u8 unused[3];
};

// An entry gives way only to a new one of its own class or a higher one, and a confirmed one to none.
enum weir_class { WEIR_CLASS_FREE, WEIR_CLASS_INBOUND, WEIR_CLASS_OUTBOUND, WEIR_CLASS_CONFIRMED };

#define WEIR_MARK_BUSY 2  // other marks are odd, or zero for a free way

// A connection lies in one of two buckets.
struct weir_bucket {
  __u32 marks[WEIR_CONNECTION_WAYS];
  __u8 classes[WEIR_CONNECTION_WAYS];
  __u8 unused[24];
  __u64 expires[WEIR_CONNECTION_WAYS];  // on the coarse monotonic clock, in nanoseconds
  struct weir_connection ways[WEIR_CONNECTION_WAYS];
};

// In the order of conntrack::Timeout.
enum weir_timeout {
  WEIR_TCP_OPENING,
  WEIR_TCP_ESTABLISHED,
  WEIR_TCP_CLOSING,
  WEIR_TCP_CLOSED,
  WEIR_UNANSWERED,
  WEIR_UDP,
  WEIR_ICMP,
  WEIR_OTHER,
  WEIR_TIMEOUTS
};

struct weir_connections_head {
  __u32 secret[WEIR_TUPLE_WORDS];
  __u32 bucket_mask;
  __u8 tcp_pickup;
  // Set before a worker records its first connection. From then on, a packet that has no entry here may have
  // one there.
  __u8 workers_track;
  __u8 unused[18];
  __u64 timeouts[WEIR_TIMEOUTS];  // in nanoseconds
  __u64 created;
  __u64 evicted;
  __u64 refused;  // for want of room
};

// The map's first value is the head, and the others are buckets.
union weir_connections_value {
  struct weir_connections_head head;
  struct weir_bucket bucket;
};

// NH, as in UMAC, and then a mix.
WEIR_INLINE __u64 weir_tuple_hash(const union weir_tuple* tuple, const __u32* secret) {
  __u64 sum = 0;
  for (int i = 0; i < WEIR_TUPLE_WORDS; i += 2)
    sum += (__u64)(tuple->words[i] + secret[i]) * (tuple->words[i + 1] + secret[i + 1]);
  sum = (sum ^ sum >> 32) * 0x9e3779b97f4a7c15ULL;
  return sum ^ sum >> 32;
}

WEIR_INLINE __u32 weir_tuple_mark(__u64 hash) { return (__u32)hash | 1; }

// The place in the map of the first (0) or the second (1) bucket.
WEIR_INLINE __u32 weir_bucket_place(__u64 hash, __u32 choice, __u32 bucket_mask) {
  return 1 + ((choice ? hash * 0xd1b54a32d192ed03ULL : hash) >> 32 & bucket_mask);
}

// The way that has this mark, or WEIR_CONNECTION_WAYS.
WEIR_INLINE __u32 weir_find_mark(const struct weir_bucket* bucket, __u32 mark) {
  __u32 way = 0;
  while (way < WEIR_CONNECTION_WAYS && ((const volatile __u32*)bucket->marks)[way] != mark) ++way;
  __asm__ volatile("" : : : "memory");  // an entry is read only after its mark
  return way;
}

WEIR_INLINE int weir_is_same_tuple(const union weir_tuple* one, const union weir_tuple* other) {
  __u32 difference = 0;
  for (int i = 0; i < WEIR_TUPLE_WORDS; ++i) difference |= one->words[i] ^ other->words[i];
  return difference == 0;
}

WEIR_INLINE int weir_is_after(__u32 later, __u32 earlier) { return (__s32)(later - earlier) > 0; }

WEIR_INLINE int weir_is_closed(const struct weir_connection* connection) {
  return (connection->host.flags | connection->remote.flags) & WEIR_PEER_RST ||
         connection->host.flags & connection->remote.flags & WEIR_PEER_FIN;
}

WEIR_INLINE enum weir_timeout weir_timeout_of(const struct weir_connection* connection, __u32 its_class) {
  const __u32 kind = connection->tuple.parts.kind;
  if ((kind & 0xff) == 6) {
    if (weir_is_closed(connection)) return WEIR_TCP_CLOSED;
    if (its_class != WEIR_CLASS_CONFIRMED) return WEIR_TCP_OPENING;
    return (connection->host.flags | connection->remote.flags) & WEIR_PEER_FIN ? WEIR_TCP_CLOSING
                                                                               : WEIR_TCP_ESTABLISHED;
  }
  if (!(connection->host.flags & connection->remote.flags & WEIR_PEER_SEEN)) return WEIR_UNANSWERED;
  if (kind & (WEIR_KIND_QUERY | WEIR_KIND_ANSWER)) return WEIR_ICMP;
  return (kind & 0xff) == 17 ? WEIR_UDP : WEIR_OTHER;
}

// Whether the host could take a segment that comes in, by the bounds that Linux's own tracker uses.
WEIR_INLINE int weir_is_in_window(const struct weir_connection* connection,
                                  const struct weir_segment* segment) {
  const struct weir_peer* host = &connection->host;
  const int acknowledges = segment->flags & WEIR_TCP_ACK;
  if (!(host->flags & WEIR_PEER_ACK)) {
    // A peer that still has an earlier connection answers the SYN thus, and the host must get that to reset
    // it.
    if (segment->flags == WEIR_TCP_ACK) return 1;
    return acknowledges && weir_is_after(segment->acknowledged, connection->host_start) &&
           !weir_is_after(segment->acknowledged, host->end);
  }
  if (weir_is_after(segment->sequence, host->acknowledged + host->window + 1) ||
      weir_is_after(host->acknowledged - host->window - 1, segment->sequence + segment->length)) {
    return 0;
  }
  // Of a connection that was picked up on its way, the host may have sent more than was seen.
  if (segment->flags & WEIR_TCP_RST || !(host->flags & WEIR_PEER_SYN)) return 1;
  const __u32 in_flight = connection->remote.window > 66000 ? connection->remote.window : 66000;
  return host->end - segment->acknowledged <= in_flight;
}

// A SYN that starts the connection afresh.
WEIR_INLINE int weir_reopens(const struct weir_connection* connection, __u32 its_class,
                             const struct weir_segment* segment) {
  return segment->flags == WEIR_TCP_SYN && (weir_is_closed(connection) || its_class == WEIR_CLASS_INBOUND);
}

// The ct_state of a packet that comes in and has this entry.
WEIR_INLINE __u32 weir_state_of_member(const struct weir_connection* connection, __u32 its_class,
                                       const struct weir_segment* segment, int is_error) {
  const __u32 direction = connection->host_opened ? WEIR_CT_REPLY : 0;
  if (is_error) return WEIR_CT_RELATED | direction;
  if (!(connection->host.flags & WEIR_PEER_SEEN) || weir_reopens(connection, its_class, segment))
    return WEIR_CT_NEW;
  // A SYN on a live connection makes the host say where it stands, so a peer that has rebooted gets through.
  if (segment->flags != 0 && segment->flags != WEIR_TCP_SYN && !weir_is_in_window(connection, segment))
    return WEIR_CT_INVALID;
  return WEIR_CT_ESTABLISHED | direction;
}

// The same for one that has none.
WEIR_INLINE __u32 weir_state_of_stranger(__u32 kind, __u32 flags, int is_error, int tcp_pickup) {
  const int may_open = flags == 0 || flags == WEIR_TCP_SYN || (flags == WEIR_TCP_ACK && tcp_pickup);
  return may_open && !is_error && !(kind & WEIR_KIND_ANSWER) ? WEIR_CT_NEW : WEIR_CT_INVALID;
}
