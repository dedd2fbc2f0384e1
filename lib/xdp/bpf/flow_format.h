// How the flow table lies in a BPF map. User space writes it through mmap.
#pragma once

#include "plan_format.h"

#define WEIR_FLOW_BUCKETS 2048
#define WEIR_FLOW_WAYS 8
#define WEIR_FLOW_SLOTS 16384  // a slot is bucket * WEIR_FLOW_WAYS + way
#define WEIR_FLOW_KEY_WORDS 18
#define WEIR_FLOW_RING_BYTES (256 << 10)
#define WEIR_LONGEST_LEASE 4000000000ULL  // in nanoseconds

// Bits of a key's `kind`.
#define WEIR_FLOW_TCP_FLAGS 0x0fff
#define WEIR_FLOW_ACK 0x0010
#define WEIR_FLOW_TCP 0x1000  // or else UDP
#define WEIR_FLOW_IPV6 0x2000

// Bits of its `details`: WEIR_IP_LABEL, WEIR_IP_DONT_FRAGMENT, and how many bytes follow the IP packet.
#define WEIR_FLOW_PADDING_SHIFT 21
#define WEIR_FLOW_MOST_PADDING 511U

// All that a flower rule can read of a whole TCP or UDP packet. The words are as they lie in the frame, and
// zero where it has none.
struct weir_flow_key {
  __u32 macs[3];
  __u32 tags[2];
  __u32 addresses[8];  // the source, and right behind it the destination
  __u32 ports;
  __u8 tos;
  __u8 ttl;
  __u8 port;
  __u8 queue;
  __u16 length;
  __u16 kind;
  __u32 details;
  __u32 unused;
} __attribute__((aligned(8)));

struct weir_flow_decision {
  __u8 action;    // XDP_DROP, XDP_PASS, XDP_TX or XDP_REDIRECT
  __u8 exit;      // the port of the last two
  __u8 rewrites;  // whether what follows counts
  __s8 growth;
  // What the rewrite adds to the sums behind the checksums. Zero leaves one as it is.
  __u16 ip_sum;
  __u16 transport_sum;
  struct weir_flow_key after;
};

struct weir_flow {
  struct weir_flow_key key;
  struct weir_traffic traffic;
  __u64 state;  // it is in force while the table's is the same
  struct weir_flow_decision decision;
  __u32 slot;  // its own
  __u32 unused[3];
};

// The low half of a state is a generation. The high half says which of the parts that may vary within a flow
// are in keys, since rules read them. ACK always is, for connection tracking.
#define WEIR_FLOWS_BY_LABEL ((__u64)WEIR_IP_LABEL << 32)
#define WEIR_FLOWS_BY_DONT_FRAGMENT ((__u64)WEIR_IP_DONT_FRAGMENT << 32)
#define WEIR_FLOWS_BY_PADDING ((__u64)WEIR_FLOW_MOST_PADDING << WEIR_FLOW_PADDING_SHIFT << 32)
#define WEIR_FLOWS_BY_LENGTH (1ULL << 62)
#define WEIR_FLOWS_BY_FLAGS (1ULL << 63)

struct weir_flow_exit {
  __u32 ifindex;
  __u32 mtu;   // 0 while XDP cannot send there
  __u32 cpus;  // the driver takes frames of other ports only on CPUs below this number
  __u32 unused;
};

// Picks the misses to sample. Each miss subtracts `sample_step` from its queue's countdown. The one that
// finds too little left is sampled, and restarts the countdown at a random value below WEIR_COUNTDOWN_RANGE.
// That is far cheaper than a random number for each miss.
#define WEIR_COUNTDOWN_RANGE 0x80000000U
#define WEIR_COUNTDOWNS 1024
struct weir_countdown {
  __u32 left;
  __u32 unused[15];  // a cache line for each
};

struct weir_flow_table {
  __u64 state;        // 0 if no entry is in force
  __u64 lease_end;    // on the monotonic clock
  __u32 sample_step;  // 0 to sample nothing
  __u32 unused[9];
  __u32 secret[WEIR_FLOW_KEY_WORDS];
  struct weir_flow_exit exits[WEIR_MAX_PORTS];
  struct weir_countdown countdowns[WEIR_COUNTDOWNS];
  __u32 marks[WEIR_FLOW_SLOTS];  // 0 for a slot that packets must not look at
  struct weir_flow flows[WEIR_FLOW_SLOTS];
};

static inline void weir_flow_narrow(struct weir_flow_key* key, __u64 state) {
  key->details &= state >> 32;
  if (!(state & WEIR_FLOWS_BY_LENGTH)) key->length = 0;
  if (!(state & WEIR_FLOWS_BY_FLAGS)) key->kind &= ~WEIR_FLOW_TCP_FLAGS | WEIR_FLOW_ACK;
}

// The program reads a key a word at a time, as it wrote it. A wider load would wait for the stores.
typedef __u32 __attribute__((may_alias)) weir_flow_word;

// NH, as in UMAC, and then a mix.
static inline __attribute__((always_inline)) __u64 weir_flow_hash(const struct weir_flow_key* key,
                                                                  const __u32* secret) {
  const weir_flow_word* words = (const weir_flow_word*)key;
  __u64 sum = 0;
  for (int i = 0; i < WEIR_FLOW_KEY_WORDS; i += 2)
    sum += (__u64)(words[i] + secret[i]) * (words[i + 1] + secret[i + 1]);
  sum = (sum ^ sum >> 32) * 0x9e3779b97f4a7c15ULL;
  return sum ^ sum >> 32;
}

static inline __u32 weir_flow_first_slot(__u64 hash) {
  return (hash >> 48) % WEIR_FLOW_BUCKETS * WEIR_FLOW_WAYS;
}

// A mark is a short hash by which packets find their way in a bucket, and is never zero. It differs in each
// generation, so that a flow's outdated entry does not hide its new one.
static inline __u32 weir_flow_mark(__u64 hash, __u64 state) { return (__u32)(hash + 2 * state) | 1; }
