// weir's XDP program: `host` traffic goes to the kernel, what the drop plan names is dropped, busy flows
// follow the flow table, and the rest goes to the queue's AF_XDP socket.
//
// libxdp, inside DPDK's driver, adopts a program instead of attaching its own if it is named xsk_def_prog,
// has a map xsks_map, and declares xsk_prog_version.
#include "flow.h"

__uint(xsk_prog_version, 1) SEC("xdp_metadata");

struct {
  __uint(type, BPF_MAP_TYPE_XSKMAP);
  __uint(key_size, sizeof(__u32));
  __uint(value_size, sizeof(__u32));
  __uint(max_entries, WEIR_MAX_QUEUES);
} xsks_map SEC(".maps");

// One slot, shared by all ports. It is empty if `host` is, and a new table replaces the old one whole.
struct {
  __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
  __uint(key_size, sizeof(__u32));
  __uint(value_size, sizeof(__u32));
  __uint(max_entries, 1);
  __array(
      values, struct {
        __uint(type, BPF_MAP_TYPE_ARRAY);
        __uint(key_size, sizeof(__u32));
        __uint(value_size, sizeof(struct weir_host_table));
        __uint(max_entries, 1);
      });
} weir_host SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
  __type(key, __u32);
  __type(value, struct weir_traffic);
  __uint(max_entries, WEIR_COUNTERS);
} weir_counters SEC(".maps");

// By queue: the TAP device that takes its frames if it has no socket. The kernel empties the map when the
// device goes with the daemon.
struct {
  __uint(type, BPF_MAP_TYPE_DEVMAP);
  __uint(key_size, sizeof(__u32));
  __uint(value_size, sizeof(__u32));
  __uint(max_entries, WEIR_MAX_QUEUES);
} weir_taps SEC(".maps");

// By queue: not zero if `on_exit: closed` applies to it.
struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __type(key, __u32);
  __type(value, __u32);
  __uint(max_entries, WEIR_MAX_QUEUES);
} weir_closed SEC(".maps");

struct walk {
  struct frame frame;
  const struct weir_host_table* table;
  __u64 next;
};

// Runs one test. Returns 1 at an end.
static long step(__u32 count __attribute__((unused)), struct walk* walk) {
  const struct weir_test* test = &walk->table->tests[walk->next % WEIR_MAX_TESTS];
  const __u64 word = test->word;
  if (word >= WEIR_WORDS) return 1;
  const bool holds = (walk->frame.word[word] & test->mask) - test->low <= test->span;
  walk->next = holds ? test->if_true : test->if_false;
  return walk->next <= WEIR_MET;
}

static __always_inline const struct weir_host_table* host_table(void) {
  const __u32 zero = 0;
  void* current = bpf_map_lookup_elem(&weir_host, &zero);
  return current ? bpf_map_lookup_elem(current, &zero) : 0;
}

static __always_inline bool is_host(struct walk* walk, const struct weir_host_table* table) {
  walk->table = table;
  walk->next = table->start;
  if (walk->next > WEIR_MET) bpf_loop(WEIR_MAX_TESTS, step, walk, 0);
  return walk->next == WEIR_MET;
}

static __always_inline int pass_counted(__u32 counter, __u32 length) {
  struct weir_traffic* traffic = bpf_map_lookup_elem(&weir_counters, &counter);
  if (traffic) add_packet(traffic, length);
  return XDP_PASS;
}

// A frame that stands for several has another length than they have, so only a worker can judge it.
static __always_inline bool may_be_merged(const struct xdp_md* ctx, __u32 length) {
  if (__builtin_expect(length <= LONGEST_PLAIN_FRAME, 1)) return false;
  const __u32 queue = ctx->rx_queue_index % WEIR_MAX_QUEUES;
  return bpf_map_lookup_elem(&weir_taps, &queue) != 0;
}

static __always_inline int to_workers(struct xdp_md* ctx, __u32 length) {
  if (bpf_redirect_map(&xsks_map, ctx->rx_queue_index, XDP_PASS) == XDP_REDIRECT) return XDP_REDIRECT;
  const __u32 queue = ctx->rx_queue_index % WEIR_MAX_QUEUES;
  if (bpf_redirect_map(&weir_taps, queue, XDP_PASS) == XDP_REDIRECT) return XDP_REDIRECT;
  // Any other queue is left to the kernel, as it was before weir started, unless it is closed.
  const __u32* closed = bpf_map_lookup_elem(&weir_closed, &queue);
  return closed && *closed ? XDP_DROP : pass_counted(WEIR_COUNT_UNFILTERED, length);
}

static __always_inline bool is_lacp(const struct xdp_md* ctx) {
  const __u8* frame = (const __u8*)(long)ctx->data;
  return frame + ETH_HLEN <= (const __u8*)(long)ctx->data_end && be16(frame + 12) == ETH_P_SLOW;
}

SEC("xdp")
int xsk_def_prog(struct xdp_md* ctx) {
  const __u32 port_index = settings.port;
  const __u32 length = (long)ctx->data_end - (long)ctx->data;
  const struct weir_host_table* host = host_table();
  if (settings.in_bond && is_lacp(ctx)) return pass_counted(WEIR_COUNT_HOST, length);
  const bool merged = may_be_merged(ctx, length);
  const __u64 the_switch = merged ? 0 : read_switch();
  const bool may_drop = (__u32)the_switch != 0;
  const enum shortcut shortcut =
      host || may_drop ? try_shortcut(ctx, port_index, the_switch, host, length) : SHORTCUT_TO_SOCKET;
  if (shortcut == SHORTCUT_DROPPED) return XDP_DROP;
  if (shortcut == SHORTCUT_UNSURE) {
    struct walk walk = {};
    walk.frame.end = length;
    walk.frame.word[WEIR_WORD_LENGTH] = length;
    walk.frame.word[WEIR_WORD_IN_PORT] = port_index;
    // A malformed frame is for user space to judge and count.
    if (weir_parse(ctx, &walk.frame)) {
      if (host && is_host(&walk, host)) return pass_counted(WEIR_COUNT_HOST, length);
      if (may_drop && drops_early(ctx, &walk.frame, the_switch)) return XDP_DROP;
    }
  }
  const int action = merged ? FLOW_MISS : flow_action(ctx, port_index);
  return action != FLOW_MISS ? action : to_workers(ctx, length);
}
