// The tc programs that keep the table of the host's own connections. One sees what the host sends, and the
// other what has got past the rules, whoever passed it. Neither changes or drops a packet.
#include <linux/bpf.h>
#include <linux/pkt_cls.h>

#define WEIR_IN_TC
#include "connections.h"

#define MOST_PULLED 512
#define LARGEST_SCALE 14
#define TCP_OPTION_SCALE 3
#define SECOND 1000000000ULL

struct packet {
  struct reading reading;  // as if it came in
  __u32 window;            // unscaled
  __u32 scale;             // of a SYN
  __u32 from_host;
  __u64 hash;
  __u64 now;
};

// In memory, so that the verifier does not follow each way through the options.
struct options {
  __u8 bytes[64];
  volatile __u32 at;
};

__noinline __u32 weir_find_scale(struct options* options) {
  if (!options) return 0;
  for (int count = 0; count < 16; ++count) {
    const __u8* option = &options->bytes[options->at & 63];
    if (options->at > 40 || option + 3 > options->bytes + sizeof options->bytes || option[0] == 0) return 0;
    if (option[0] == TCP_OPTION_SCALE) return option[2] < LARGEST_SCALE ? option[2] : LARGEST_SCALE;
    options->at += option[0] == 1 ? 1 : option[1];
  }
  return LARGEST_SCALE;
}

__noinline int weir_read_window(struct __sk_buff* skb, const struct frame* frame, struct packet* packet) {
  if (!frame || !packet) return 0;
  const __u8* tcp = peek(skb, frame, 20);
  if (!tcp) return 0;
  packet->window = be16(tcp + 14);
  if (!(tcp[13] & WEIR_TCP_SYN)) return 0;
  struct options options = {};
  // As in send_sample, the size is bounded while it is one too small.
  __u64 size = (tcp[12] >> 4) * 4 - 21ULL;
  asm volatile("" : "+r"(size));
  if (size > 39) return 0;
  asm volatile("" : "+r"(size));
  if (bpf_skb_load_bytes(skb, frame->at + 20, options.bytes, size + 1) == 0)
    packet->scale = weir_find_scale(&options);
  return 0;
}

// The best entry to replace so far. An expired one has the class `free`.
struct victim {
  volatile __u64 rank;  // its class, and then when it expires
  volatile __u32 entry;
  volatile __u32 mark;
};
#define RANK_CLASS_SHIFT 62

__noinline int weir_choose_victim(struct victim* victim, __u32 place, __u64 now) {
  void* table = connection_table();
  const union weir_connections_value* value = table ? table_value(table, place) : 0;
  if (!value || !victim) return 0;
  const struct weir_bucket* bucket = &value->bucket;
  for (__u32 way = 0; way < WEIR_CONNECTION_WAYS; ++way) {
    const __u32 mark = bucket->marks[way];
    const __u64 expires = bucket->expires[way];
    const __u64 rank = expires <= now ? expires : (__u64)bucket->classes[way] << RANK_CLASS_SHIFT | expires;
    if (mark == WEIR_MARK_BUSY || rank >= victim->rank) continue;
    victim->rank = rank;
    victim->entry = place * WEIR_CONNECTION_WAYS + way;
    victim->mark = mark;
  }
  return 0;
}

static __always_inline bool is_bare_syn(const struct packet* packet) {
  return packet->reading.segment.flags == WEIR_TCP_SYN;
}

// A SYN-ACK answers a SYN whose entry has been evicted.
static __always_inline bool host_opens(const struct packet* packet) {
  return packet->from_host && packet->reading.segment.flags != (WEIR_TCP_SYN | WEIR_TCP_ACK);
}

// Until a SYN says otherwise, a window may have the largest scale.
static __always_inline void start_afresh(struct weir_bucket* bucket, __u64 way, const struct packet* packet) {
  struct weir_connection* connection = &bucket->ways[way];
  connection->remote = connection->host = (struct weir_peer){.scale = LARGEST_SCALE};
  connection->host_opened = host_opens(packet);
  bucket->classes[way] = host_opens(packet) ? WEIR_CLASS_OUTBOUND : WEIR_CLASS_INBOUND;
}

static __always_inline void follow_tcp(struct weir_connection* connection, struct weir_peer* sender,
                                       const struct packet* packet) {
  const struct weir_segment* segment = &packet->reading.segment;
  const __u32 end = segment->sequence + segment->length;
  if (segment->flags & WEIR_TCP_RST) {
    sender->flags |= WEIR_PEER_RST;
    return;
  }
  const bool syn = segment->flags & WEIR_TCP_SYN;
  // Whoever goes on talking has not reset the connection, and has not taken the other's RST either.
  if (packet->from_host) connection->remote.flags &= ~WEIR_PEER_RST;
  __u32 flags = sender->flags & ~WEIR_PEER_RST;
  if (syn) {
    flags = WEIR_PEER_SYN;
    sender->scale = packet->scale;
    if (packet->from_host) connection->host_start = segment->sequence;
  }
  if (!(flags & WEIR_PEER_SEEN) || weir_is_after(end, sender->end)) sender->end = end;
  const __u32 window = packet->window << (syn ? 0 : sender->scale & 15);
  if (window > sender->window) sender->window = window;
  if (segment->flags & WEIR_TCP_ACK) {
    if (!(flags & WEIR_PEER_ACK) || weir_is_after(segment->acknowledged, sender->acknowledged))
      sender->acknowledged = segment->acknowledged;
    flags |= WEIR_PEER_ACK;
  }
  asm volatile("" : : : "memory");  // readers trust the numbers once they see the flags
  sender->flags = flags | WEIR_PEER_SEEN | (segment->flags & WEIR_TCP_FIN ? WEIR_PEER_FIN : 0);
}

// Only who got the host's segments can know their numbers.
static __always_inline bool proves_sender(const struct weir_connection* connection,
                                          const struct weir_segment* segment) {
  const struct weir_peer* host = &connection->host;
  if ((segment->flags & (WEIR_TCP_ACK | WEIR_TCP_RST)) != WEIR_TCP_ACK || !(host->flags & WEIR_PEER_SEEN))
    return false;
  if (!(host->flags & WEIR_PEER_SYN)) return segment->acknowledged - host->end + 0x8000 <= 0xffff;
  return weir_is_after(segment->acknowledged, connection->host_start) &&
         !weir_is_after(segment->acknowledged, host->end);
}

// An RST ends a connection only with the very number that is due (RFC 5961). Where the handshake was not
// seen the window may be far too wide, so a FIN must be near that number too.
static __always_inline bool is_doubtful_end(const struct weir_connection* connection,
                                            const struct weir_segment* segment) {
  const struct weir_peer* host = &connection->host;
  if (!(host->flags & WEIR_PEER_ACK)) return false;
  const bool picked_up = !(host->flags & WEIR_PEER_SYN);
  const __u32 ahead = segment->sequence + 1 - host->acknowledged;
  if (segment->flags & WEIR_TCP_RST)
    return ahead > 1 && (picked_up || segment->sequence != connection->remote.end);
  return segment->flags & WEIR_TCP_FIN && picked_up && ahead + 0x10000 > 0x20000;
}

// The two directions may run at once, so each keeps to its own peer where it can.
__noinline int weir_advance(const struct packet* packet, __u32 entry,
                            const struct weir_connections_head* head) {
  void* table = connection_table();
  union weir_connections_value* value = table ? table_value(table, entry / WEIR_CONNECTION_WAYS) : 0;
  if (!value || !packet || !head) return 0;
  struct weir_bucket* bucket = &value->bucket;
  const __u64 way = entry % WEIR_CONNECTION_WAYS;
  struct weir_connection* connection = &bucket->ways[way];
  const struct weir_segment* segment = &packet->reading.segment;
  if (segment->flags == 0) {
    (packet->from_host ? &connection->host : &connection->remote)->flags = WEIR_PEER_SEEN;
  } else if (packet->from_host) {
    // The host knows that the connection before is over.
    if (segment->flags & WEIR_TCP_SYN &&
        (is_bare_syn(packet) || bucket->classes[way] == WEIR_CLASS_CONFIRMED))
      start_afresh(bucket, way, packet);
    follow_tcp(connection, &connection->host, packet);
  } else {
    const bool reopens = weir_reopens(connection, bucket->classes[way], segment);
    if ((is_bare_syn(packet) && !reopens) || is_doubtful_end(connection, segment)) return 0;
    if (reopens) start_afresh(bucket, way, packet);
    follow_tcp(connection, &connection->remote, packet);
    if (bucket->classes[way] != WEIR_CLASS_CONFIRMED && proves_sender(connection, segment))
      bucket->classes[way] = WEIR_CLASS_CONFIRMED;
  }
  // A busy server closes connections faster than they expire.
  if (weir_is_closed(connection)) bucket->classes[way] = WEIR_CLASS_INBOUND;
  // The bucket's head is shared with other connections, so it is written only now and then.
  const __u64 expires = packet->now + head->timeouts[weir_timeout_of(connection, bucket->classes[way])];
  if (expires - bucket->expires[way] > SECOND / 8) bucket->expires[way] = expires;
  return 0;
}

// `expired` is the tuple's own old entry, or 0.
__noinline int weir_insert(const struct packet* packet, __u32 expired, struct weir_connections_head* head) {
  if (!packet || !head) return 0;
  const __u64 own_class = host_opens(packet) ? WEIR_CLASS_OUTBOUND : WEIR_CLASS_INBOUND;
  struct victim victim = {(own_class + 1) << RANK_CLASS_SHIFT, expired, weir_tuple_mark(packet->hash)};
  if (!expired) {
    weir_choose_victim(&victim, weir_bucket_place(packet->hash, 0, head->bucket_mask), packet->now);
    weir_choose_victim(&victim, weir_bucket_place(packet->hash, 1, head->bucket_mask), packet->now);
  }
  const __u32 entry = victim.entry;
  void* table = connection_table();
  union weir_connections_value* value = table && entry ? table_value(table, entry / WEIR_CONNECTION_WAYS) : 0;
  const __u64 way = entry % WEIR_CONNECTION_WAYS;
  const __u32 mark = victim.mark;
  if (!value || __sync_val_compare_and_swap(&value->bucket.marks[way], mark, WEIR_MARK_BUSY) != mark) {
    __sync_fetch_and_add(&head->refused, 1);
    return 0;
  }
  struct weir_bucket* bucket = &value->bucket;
  if (bucket->expires[way] > packet->now) __sync_fetch_and_add(&head->evicted, 1);
  __sync_fetch_and_add(&head->created, 1);
  bucket->ways[way].tuple = packet->reading.tuple;
  start_afresh(bucket, way, packet);
  bucket->expires[way] = 0;
  weir_advance(packet, entry, head);
  asm volatile("" : : : "memory");
  bucket->marks[way] = weir_tuple_mark(packet->hash);
  return 0;
}

static __always_inline bool may_open(const struct packet* packet, bool tcp_pickup) {
  const __u32 flags = packet->reading.segment.flags;
  const __u32 kind = packet->reading.tuple.parts.kind;
  if (!packet->from_host) return weir_state_of_stranger(kind, flags, false, tcp_pickup) == WEIR_CT_NEW;
  if (flags == 0) return !(kind & WEIR_KIND_QUERY);  // the tuple is inverted, so that is an answer
  return flags & WEIR_TCP_SYN || (tcp_pickup && !(flags & WEIR_TCP_RST));
}

static __always_inline bool parse(struct __sk_buff* skb, struct frame* frame) {
  __builtin_memset(frame, 0, sizeof *frame);
  frame->end = skb->len;
  frame->word[WEIR_WORD_LENGTH] = skb->len;
  return weir_parse(skb, frame);
}

// Headers nearly always lie in the buffer's first part. Pulling them there costs a copy if it is shared.
static __always_inline bool parse_anywhere(struct __sk_buff* skb, struct frame* frame) {
  if (parse(skb, frame) && (!(frame->word[WEIR_WORD_TAG] & WEIR_TAG_ICMP) || peek(skb, frame, 8)))
    return true;
  return bpf_skb_pull_data(skb, skb->len < MOST_PULLED ? skb->len : MOST_PULLED) == 0 && parse(skb, frame);
}

static __always_inline void track(struct __sk_buff* skb, bool from_host) {
  void* table = connection_table();
  union weir_connections_value* first = table ? table_value(table, 0) : 0;
  struct frame frame;
  struct packet packet = {.from_host = from_host};
  if (!first || !parse_anywhere(skb, &frame) ||
      weir_read_connection(skb, &frame, &packet.reading) != SHAPE_PLAIN)
    return;
  struct weir_connections_head* head = &first->head;
  if (from_host) invert(&packet.reading.tuple);
  if (packet.reading.segment.flags != 0) weir_read_window(skb, &frame, &packet);
  packet.hash = weir_tuple_hash(&packet.reading.tuple, head->secret);
  packet.now = bpf_ktime_get_coarse_ns();
  const __u32 entry = weir_find_connection(&packet.reading.tuple, packet.hash, head->bucket_mask);
  const __u32 state =
      entry ? weir_judge_member(&packet.reading, entry, weir_tuple_mark(packet.hash), false) : 0;
  if (state == 0) {
    if (may_open(&packet, head->tcp_pickup)) weir_insert(&packet, entry, head);
  } else if (from_host || state != WEIR_CT_INVALID) {
    weir_advance(&packet, entry, head);
  }
}

SEC("tc")
int weir_track_in(struct __sk_buff* skb) {
  track(skb, false);
  return TC_ACT_UNSPEC;
}

SEC("tc")
int weir_track_out(struct __sk_buff* skb) {
  track(skb, true);
  return TC_ACT_UNSPEC;
}
