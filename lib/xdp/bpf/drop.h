// Early drop: decides whether the plan in force drops a frame, and counts and samples those that it does.
#pragma once

#include "drop_lookup.h"

// Shared by all ports.
struct {
  __uint(type, BPF_MAP_TYPE_RINGBUF);
  __uint(max_entries, WEIR_SAMPLE_RING_BYTES);
} weir_samples SEC(".maps");

// A packet reads it once, so that side, limit and exemptions belong together.
static __always_inline __u64 read_switch(void) { return *(const volatile __u64*)&control.the_switch; }

static __always_inline __u32 side_of(__u64 the_switch) { return the_switch >> WEIR_SWITCH_SIDE_SHIFT & 1; }

static __always_inline __u32 has_exemption(const __u8* exemptions, __u32 kind, __u64 high, __u64 low) {
  const __u32 bit = weir_exemption_bit(kind, high, low);
  return exemptions[bit / 8] >> bit % 8 & 1;
}

// A field that the frame lacks is zero, which at worst exempts a packet needlessly.
__noinline int weir_is_exempt(const struct frame* frame, __u64 the_switch) {
  if (!frame) return 1;
  const __u8* exemptions = control.exemptions[side_of(the_switch)];
  const __u32 kinds = the_switch >> WEIR_SWITCH_EXEMPTIONS_SHIFT;
  const bool ipv6 = frame->word[WEIR_WORD_TAG] & WEIR_TAG_IPV6;
#pragma unroll
  for (__u32 kind = 0; kind < WEIR_EXEMPTION_SRC_PORT; ++kind) {
    if (!(kinds >> kind & 1)) continue;
    const __u32* words = &frame->word[kind < WEIR_EXEMPTION_DST ? WEIR_WORD_SRC : WEIR_WORD_DST];
    const __u32 prefix = weir_exemption_prefix(ipv6, kind % WEIR_EXEMPTION_LEVELS);
    const __u64 high = ((__u64)words[0] << 32 | words[2]) & (prefix < 64 ? ~0ULL << (64 - prefix) : ~0ULL);
    if (has_exemption(exemptions, kind, high, prefix > 64 ? (__u64)words[4] << 32 | words[6] : 0)) return 1;
  }
  const __u64 ports = frame->word[WEIR_WORD_PORTS];
  if (kinds >> WEIR_EXEMPTION_SRC_PORT & 1 &&
      has_exemption(exemptions, WEIR_EXEMPTION_SRC_PORT, ports >> 16 << 32, 0))
    return 1;
  return kinds >> WEIR_EXEMPTION_DST_PORT & 1 &&
         has_exemption(exemptions, WEIR_EXEMPTION_DST_PORT, (ports & 0xffff) << 32, 0);
}

// A reservation must have a constant size.
static __always_inline bool send_sample(struct xdp_md* ctx, const struct weir_sample* head, __u32 room) {
  struct weir_sample* sample = bpf_ringbuf_reserve(&weir_samples, sizeof *sample + room, 0);
  if (!sample) return false;
  *sample = *head;
  // Linux 6.1 learns no lower bound from a test for zero, so the size is bounded while it is one too small.
  __u64 size = head->wire_length - 1ULL;
  asm volatile("" : "+r"(size));
  if (size > room - 1) size = room - 1;
  asm volatile("" : "+r"(size));
  size += 1;
  sample->captured = bpf_xdp_load_bytes(ctx, 0, sample + 1, size) == 0 ? size : 0;
  bpf_ringbuf_submit(sample, BPF_RB_NO_WAKEUP);
  return true;
}

__noinline int weir_sample_drop(struct xdp_md* ctx, const struct frame* frame, union weir_page* page,
                                __u32 side, __u32 slot) {
  if (!frame || !page) return 0;
  const __u32* rate = plan_part(page, side, page->plan.rates_at + slot * sizeof *rate, sizeof *rate);
  const __u32 one_in = rate ? *(const volatile __u32*)rate : 0;
  if (one_in == 0 || (__u64)bpf_get_prandom_u32() * one_in >> 32 != 0) return 0;
  const struct weir_sample head = {.slot = slot,
                                   .one_in = one_in,
                                   .wire_length = frame->word[WEIR_WORD_LENGTH],
                                   .port = frame->word[WEIR_WORD_IN_PORT],
                                   .side = side};
  if (head.wire_length <= WEIR_SHORT_SAMPLE ? send_sample(ctx, &head, WEIR_SHORT_SAMPLE)
                                            : send_sample(ctx, &head, WEIR_LONG_SAMPLE)) {
    return 0;
  }
  __sync_fetch_and_add(&control.lost_samples, 1);
  return 0;
}

static __always_inline void add_packet(struct weir_traffic* traffic, __u32 length) {
  traffic->packets += 1;
  traffic->bytes += length;
}

// False, with nothing counted, if the plan was unloaded under this packet.
__noinline int weir_count_drop(union weir_page* page, __u32 side, __u32 class_at, __u32 slot_at,
                               __u32 length) {
  if (!page) return 0;
  struct weir_traffic* of_class = plan_part(page, side, class_at, sizeof *of_class);
  struct weir_traffic* of_slot = plan_part(page, side, slot_at, sizeof *of_slot);
  if (!of_class || !of_slot) return 0;
  add_packet(of_class, length);
  add_packet(of_slot, length);
  return 1;
}

// The same, without a call if the counters are in the first page. `cell` stands for the queue class and the
// group.
static __always_inline bool count_drop(union weir_page* page, __u32 side, __u32 cell, __u32 slot,
                                       __u32 length) {
  const __u32 size = sizeof(struct weir_traffic);
  const __u32 own = page->plan.counters_at + bpf_get_smp_processor_id() * page->plan.bytes_per_cpu;
  const __u32 class_at = own + cell * size;
  const __u32 slot_at = own + page->plan.slots_offset + slot * size;  // the later of the two
  if (UNLIKELY(slot_at >= WEIR_PAGE_BYTES)) return weir_count_drop(page, side, class_at, slot_at, length);
  add_packet(page_part(page, class_at, size), length);
  add_packet(page_part(page, slot_at, size), length);
  return true;
}

// The verifier does not follow values in a caller's memory. In registers it would walk each pair of a group
// and an earlier winner, which takes it past its limit.
struct search {
  __u32 groups;  // a bit for each one to look at
  volatile __u32 best;
  volatile __u32 winner;
};

__noinline int weir_search_groups(const struct frame* frame, union weir_page* page, __u32 side,
                                  struct search* search) {
  if (!frame || !page || !search) return 0;
  for (__u32 index = 0; index < WEIR_MAX_GROUPS && page->plan.groups[index].first < search->best; ++index) {
    if (!(search->groups >> index & 1)) continue;
    const __u32 rank = weir_group_rank(frame, page, side, &page->plan.groups[index]);
    if (rank >= search->best) continue;
    search->best = rank;
    search->winner = index;
  }
  return 0;
}

// Whatever goes wrong, the answer is no, and nothing has been counted.
static __always_inline bool drops_early(struct xdp_md* ctx, const struct frame* frame, __u64 the_switch) {
  const __u32 side = side_of(the_switch);
  union weir_page* page = first_page(side);
  const __u64 queue = ctx->rx_queue_index;
  if (queue >= WEIR_MAX_QUEUES) return false;
  const struct weir_plan* plan = &page->plan;
  const __u32 queue_class = plan->class_of[frame->word[WEIR_WORD_IN_PORT] % WEIR_MAX_PORTS][queue];

  struct search search = {plan->groups_of_class[queue_class], the_switch, WEIR_MAX_GROUPS};
  weir_search_groups(frame, page, side, &search);
  const __u32 best = search.best;
  const __u32 winner = search.winner;
  if (winner == WEIR_MAX_GROUPS || best % 2 == 0) return false;
  if (the_switch >> WEIR_SWITCH_EXEMPTIONS_SHIFT && weir_is_exempt(frame, the_switch)) return false;

  if (!count_drop(page, side, queue_class * WEIR_MAX_GROUPS + winner, best / 2,
                  frame->word[WEIR_WORD_LENGTH]))
    return false;
  if (the_switch & WEIR_SWITCH_SAMPLING) weir_sample_drop(ctx, frame, page, side, best / 2);
  return true;
}
