// How a plan (plan.h) lies in BPF maps. User space writes both maps through mmap.
#pragma once

#include "../../modules/sampling/stream_picker.h"
#include "shared.h"

// A plan is a row of pages: the first in weir_control, and the others in an array of their own. It starts
// with a weir_plan, whose `_at` members count bytes from there. Nothing that is looked up lies across two
// pages.
#define WEIR_PAGE_BITS 21
#define WEIR_PAGE_BYTES (1U << WEIR_PAGE_BITS)

#define WEIR_MAX_GROUPS 64          // with the one that marks the end
#define WEIR_MAX_QUEUE_CLASSES 256  // queue class 0 decides nothing
#define WEIR_MAX_PORTS 256
#define WEIR_MAX_PLAN_TESTS 4096
#define WEIR_MAX_PENDING 32
#define WEIR_MAX_PASSED 8  // rules that a packet may go on from
#define WEIR_MAX_MATCH_TESTS 96
#define WEIR_NO_RANK 0xffffffffU

// Gives each value of a key a rank. Single values are in a hash table, without probing: those that find their
// bucket full stay among the steps. Steps are sorted, and each lasts until the next.
struct weir_table {
  __u32 buckets_at;  // 0 if there are none
  __u32 bucket_mask;
  __u32 index_at;  // 0 if there are no steps
  __u32 index_shift;
  __u32 steps_at;
};

// The steps that values with the same leading bits may fall on. A patch replaces both in one store.
struct weir_index {
  __u32 first;
  __u32 count;
};

#define WEIR_NARROW_CELLS 4
#define WEIR_WIDE_CELLS 3

// Cells hold their rank plus one, and zero if they are free.
struct weir_narrow_bucket {
  __u32 value[WEIR_NARROW_CELLS];
  __u32 rank[WEIR_NARROW_CELLS];
};

struct weir_wide_bucket {
  __u64 high[WEIR_WIDE_CELLS];
  __u64 low[WEIR_WIDE_CELLS];
  __u32 rank[WEIR_WIDE_CELLS + 1];
};

struct weir_narrow_step {
  __u32 start;
  __u32 rank;
};

struct weir_wide_step {
  __u64 high;
  __u64 low;
  __u32 rank;
  __u32 unused[3];
};

static inline __u32 weir_narrow_hash(__u32 value) { return value * 0x9e3779b97f4a7c15ULL >> 32; }

static inline __u32 weir_wide_hash(__u64 high, __u64 low) {
  const __u64 mixed = high * 0xd1b54a32d192ed03ULL + low;
  return (mixed ^ mixed >> 32) * 0x9e3779b97f4a7c15ULL >> 32;
}

enum weir_key { WEIR_KEY_NONE, WEIR_KEY_SRC, WEIR_KEY_DST, WEIR_KEY_SRC_PORT, WEIR_KEY_DST_PORT };

struct weir_group {
  __u32 first;  // WEIR_NO_RANK behind the last group
  __u32 start;  // of its match among the tests
  __u32 key;
  __u32 tracked;  // its stage sees the state of connections
  struct weir_table narrow;
  struct weir_table wide;
};

// A queue class's first group again, if it tests only an address, so that shortcut.h finds it at once.
struct weir_list {
  __u32 key;   // WEIR_KEY_NONE if there is no such group
  __u32 cell;  // of its counter: weir_cell()
  __u32 rest;  // the lowest rank in the queue class's other groups
  struct weir_table narrow;
  struct weir_table wide;
  __u32 unused[3];
};

enum weir_action {
  WEIR_UNKNOWN,  // only a worker could tell
  WEIR_DROP,
  WEIR_PASS,
  WEIR_GO_ON,
  WEIR_SEND  // it is not for this host, and only a worker can send it
};

#define WEIR_RULE_MONITORS 1
// A worker might give a later fragment another rule, that of its first. So it must see both.
#define WEIR_RULE_LEAVES_FRAGMENTS 2
// The same for a later IPv6 fragment that names an extension header, and so hides the protocol.
#define WEIR_RULE_LEAVES_HIDDEN_PROTOCOLS 4
// The fragments behind a first one may get past this rule, and a worker then needs the first.
#define WEIR_RULE_LEAVES_FIRST_FRAGMENTS 8

// What to do with the packets of a slot. A rank is twice the slot, plus one if `action` is WEIR_DROP.
struct weir_rule {
  __u32 one_in;  // of its packets is sampled; 0 for none
  __u8 action;
  __u8 held_action;  // while no worker is there
  __u8 next_group;   // where WEIR_GO_ON leads
  __u8 flags;
};

// A rule that has come or gone since the plan was made.
struct weir_pending {
  __u32 start;     // of its match among the tests
  __u32 rank;      // the entries before this one are still right
  __u32 tightens;  // it may forbid what the plan passes
};

enum weir_tracking { WEIR_TRACKS_NOTHING, WEIR_TRACKS_HOST, WEIR_TRACKS_IN_WORKERS };

// The place of the counter for what a queue class's group has dropped (0) or passed (1).
static inline __u32 weir_cell(__u32 queue_class, __u32 group, __u32 passed) {
  return (queue_class * WEIR_MAX_GROUPS + group) * 2 + passed;
}

struct weir_plan {
  // Each CPU has a weir_traffic for each cell, and then one for each slot.
  __u32 counters_at;
  __u32 bytes_per_cpu;
  __u32 slots_offset;
  __u32 rules_at;
  __u32 end;        // behind the last rank
  __u32 valid_end;  // the entries from this rank on are stale
  __u32 pending_count;
  __u32 tracking;
  __u32 passes_unknown;  // `default` is `pass`
  __u32 passes_malformed;
  __u32 unused[2];
  // The groups that each search in a worker's place leaves out. The second is made only if they differ.
  __u64 left_out[2];
  struct weir_list lists[WEIR_MAX_QUEUE_CLASSES];
  __u64 groups_of_class[WEIR_MAX_QUEUE_CLASSES];
  struct weir_group groups[WEIR_MAX_GROUPS];
  struct weir_pending pending[WEIR_MAX_PENDING];
  struct weir_test tests[WEIR_MAX_PLAN_TESTS];
  __u8 class_of[WEIR_MAX_PORTS][WEIR_MAX_QUEUES];
};

union weir_page {
  struct weir_plan plan;
  __u8 bytes[WEIR_PAGE_BYTES];
};

// An exemption keeps a plan from deciding the packets of an address prefix or a port, because a rule for them
// has changed since the plan was made. It is a bit in a Bloom filter. Its kind is the field plus a level,
// which gives the prefix's length.
enum weir_exemption {
  WEIR_EXEMPTION_SRC = 0,
  WEIR_EXEMPTION_DST = 3,
  WEIR_EXEMPTION_SRC_PORT = 6,
  WEIR_EXEMPTION_DST_PORT = 7
};
#define WEIR_EXEMPTION_LEVELS 3
#define WEIR_EXEMPTION_BITS 22

static inline __u32 weir_exemption_prefix(int ipv6, __u32 level) {
  return ipv6 ? 128 >> level : 32 - 8 * level;
}

// `high` and `low` are zero behind the prefix. An IPv4 address or a port is in the upper half of `high`.
static inline __u32 weir_exemption_bit(__u32 kind, __u64 high, __u64 low) {
  return weir_wide_hash(low + kind, high) >> (32 - WEIR_EXEMPTION_BITS);
}

// The exempted changes that may forbid what the plan passes, as one graph that is met by their packets alone.
// `mark` reads the rank of the entry that would decide. It starts at WEIR_MET once some have not fitted.
#define WEIR_LOG_STRIDE 64
#define WEIR_LOG_TESTS 8192
struct weir_change_log {
  __u32 start;
  __u32 unused[15];
  struct weir_test tests[WEIR_LOG_TESTS];
};

// The low half of the switch is the rank from which packets are left to the workers.
#define WEIR_SWITCH_SIDE_SHIFT 32
#define WEIR_SWITCH_SAMPLING (1ULL << 33)
#define WEIR_SWITCH_PENDING (1ULL << 34)
#define WEIR_SWITCH_NO_PLAN (1ULL << 35)
#define WEIR_SWITCH_EXEMPTIONS_SHIFT 40  // a bit for each kind that has any

#define WEIR_PICKERS 1024  // by port and queue

struct weir_control {
  __u64 the_switch;
  __u64 lease_end;  // on the monotonic clock; the daemon has hung if it has passed
  struct weir_stream_pace pace;
  __u64 leaves_resets;  // to the workers, for whom one may answer a challenge
  __u64 patches;        // rises before and after a patch of several groups, so it is odd meanwhile
  __u64 unused[3];
  __u64 lost_samples;
  __u64 lost_from_stream;
  __u64 more_unused[6];
  struct weir_picker pickers[WEIR_PICKERS];
  __u8 exemptions[2][1 << (WEIR_EXEMPTION_BITS - 3)];
  struct weir_change_log logs[2];
  union weir_page first_pages[2];  // by side; here a packet needs no look-up to find them
};

#define WEIR_SAMPLE_RING_BYTES (4 << 20)
#define WEIR_SHORT_SAMPLE 228
#define WEIR_LONG_SAMPLE 3584

// `captured` bytes of the frame follow.
struct weir_sample {
  __u32 slot;
  __u32 monitor;  // the slot of the last monitoring rule that the packet met, plus one
  __u32 one_in;
  __u16 wire_length;
  __u16 captured;
  __u16 port;
  __u16 side;
};

#define WEIR_STREAM_RING_BYTES (4 << 20)
#define WEIR_FROM_FLOW_TABLE 2

struct weir_stream_sample {
  __u64 nanoseconds;  // on the monotonic clock
  __u32 weight;
  __u32 slot;  // of the plan or of the flow table
  __u32 wire_length;
  __u16 captured;
  __u8 port;
  __u8 origin;  // the plan's side, or WEIR_FROM_FLOW_TABLE
  __u8 frame[WEIR_STREAM_BYTES];
};
