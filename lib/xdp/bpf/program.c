// weir's XDP program: `host` traffic goes to the kernel, the plan passes or drops what it can, busy flows
// follow the flow table, and the rest goes to a worker. If none is there, `on_exit` decides.
//
// libxdp, inside DPDK's driver, adopts a program instead of attaching its own if it is named xsk_def_prog,
// has a map xsks_map, and declares xsk_prog_version.
#include "flow.h"
#include "host_fragments.h"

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

// By queue: a weir_on_exit, WEIR_QUEUE_HUNG and WEIR_QUEUE_STANDBY.
struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __type(key, __u32);
  __type(value, __u32);
  __uint(max_entries, WEIR_MAX_QUEUES);
} weir_queues SEC(".maps");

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
  const bool matches = walk->next == WEIR_MET;
  return walk->frame.word[WEIR_WORD_TAG] & WEIR_TAG_FRAGMENT ? weir_host_fragment(&walk->frame, matches)
                                                             : matches;
}

static __always_inline int counted(int action, __u32 counter, __u32 length) {
  struct weir_traffic* traffic = bpf_map_lookup_elem(&weir_counters, &counter);
  if (traffic) add_packet(traffic, length);
  return action;
}

// A frame that stands for several has another length than they have, so only a worker can judge it.
static __always_inline bool may_be_merged(const struct xdp_md* ctx, __u32 length) {
  if (__builtin_expect(length <= LONGEST_PLAIN_FRAME, 1)) return false;
  const __u32 queue = ctx->rx_queue_index % WEIR_MAX_QUEUES;
  return bpf_map_lookup_elem(&weir_taps, &queue) != 0;
}

static __always_inline __u32 queue_state(const struct xdp_md* ctx) {
  const __u32 queue = ctx->rx_queue_index % WEIR_MAX_QUEUES;
  const __u32* state = bpf_map_lookup_elem(&weir_queues, &queue);
  return state ? *state : WEIR_EXIT_OPEN;
}

// True if there is a socket or a TAP, and XDP_REDIRECT now leads there.
static __always_inline bool aim_at_worker(const struct xdp_md* ctx) {
  return bpf_redirect_map(&xsks_map, ctx->rx_queue_index, XDP_PASS) == XDP_REDIRECT ||
         bpf_redirect_map(&weir_taps, ctx->rx_queue_index % WEIR_MAX_QUEUES, XDP_PASS) == XDP_REDIRECT;
}

static __always_inline bool may_pass(const struct xdp_md* ctx) {
  const __u32 queue = ctx->rx_queue_index % WEIR_MAX_QUEUES;
  return (queue_state(ctx) & 0xff) != WEIR_EXIT_CLOSED || bpf_map_lookup_elem(&xsks_map, &queue) ||
         bpf_map_lookup_elem(&weir_taps, &queue);
}

static __always_inline int to_workers(struct xdp_md* ctx, __u32 length) {
  const __u32 state = queue_state(ctx);
  const __u32 on_exit = state & 0xff;
  const bool hung =
      on_exit == WEIR_EXIT_HOLD && (state & WEIR_QUEUE_HUNG || bpf_ktime_get_coarse_ns() > control.lease_end);
  if (!hung && aim_at_worker(ctx)) return XDP_REDIRECT;
  if (on_exit == WEIR_EXIT_OPEN) return counted(XDP_PASS, WEIR_COUNT_UNFILTERED, length);
  const bool lenient = on_exit == WEIR_EXIT_KEEP;
  if (on_exit != WEIR_EXIT_CLOSED && weir_hold(ctx, settings.port, lenient, 0) &&
      weir_hold(ctx, settings.port, lenient, 1))
    return counted(XDP_PASS, WEIR_COUNT_HELD_PASSED, length);
  // A worker that has hung may yet wake up.
  return hung && aim_at_worker(ctx) ? XDP_REDIRECT : counted(XDP_DROP, WEIR_COUNT_HELD_DROPPED, length);
}

static __always_inline bool is_lacp(const struct xdp_md* ctx) {
  const __u8* frame = (const __u8*)(long)ctx->data;
  return frame + ETH_HLEN <= (const __u8*)(long)ctx->data_end && be16(frame + 12) == ETH_P_SLOW;
}

// The shortcut need not ask: where it drops a reset, it has dropped the SYN too, and so nobody was
// challenged.
static __always_inline bool is_awaited_reset(const struct frame* frame) {
  return *(const volatile __u64*)&control.leaves_resets && frame->word[WEIR_WORD_TAG] & WEIR_TAG_TCP &&
         frame->word[WEIR_WORD_TRANSPORT] & WEIR_TCP_RST;
}

// The long way. A chain of calls has 512 bytes of stack in all, so this keeps its share from the other paths.
__noinline int weir_judge(struct xdp_md* ctx, const struct weir_host_table* host, __u64 the_switch) {
  struct walk walk;
  // A malformed frame is for user space to judge and count.
  if (!parse_afresh(ctx, &walk.frame, settings.port)) return UNDECIDED;
  if (host && is_host(&walk, host))
    return counted(XDP_PASS, WEIR_COUNT_HOST, walk.frame.word[WEIR_WORD_LENGTH]);
  if ((__u32)the_switch == 0 || is_awaited_reset(&walk.frame)) return UNDECIDED;
  const enum weir_action action = decide(ctx, &walk.frame, the_switch, may_pass(ctx));
  return action == WEIR_UNKNOWN ? UNDECIDED : action == WEIR_PASS ? XDP_PASS : XDP_DROP;
}

SEC("xdp")
int xsk_def_prog(struct xdp_md* ctx) {
  const __u32 length = (long)ctx->data_end - (long)ctx->data;
  if (settings.in_bond && is_lacp(ctx)) return counted(XDP_PASS, WEIR_COUNT_HOST, length);
  const struct weir_host_table* host = host_table();
  // The workers ignore what a bond's standby member gets, so no rule may count it here.
  const bool for_workers =
      may_be_merged(ctx, length) || (settings.in_bond && queue_state(ctx) & WEIR_QUEUE_STANDBY);
  const __u64 the_switch = for_workers ? 0 : read_switch();
  const enum shortcut shortcut = host || (__u32)the_switch != 0
                                     ? try_shortcut(ctx, settings.port, the_switch, host, length)
                                     : SHORTCUT_TO_SOCKET;
  if (shortcut == SHORTCUT_DROPPED) return XDP_DROP;
  int action = shortcut == SHORTCUT_UNSURE ? weir_judge(ctx, host, the_switch) : UNDECIDED;
  if (action == UNDECIDED && !for_workers) action = flow_action(ctx, settings.port);
  return action != UNDECIDED ? action : to_workers(ctx, length);
}
