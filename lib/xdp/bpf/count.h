// Counts and samples the packets that a plan decides.
#pragma once

#include "stream.h"

// Shared by all ports.
struct {
  __uint(type, BPF_MAP_TYPE_RINGBUF);
  __uint(max_entries, WEIR_SAMPLE_RING_BYTES);
} weir_samples SEC(".maps");

// A reservation must have a constant size.
static __always_inline bool send_sample(struct xdp_md* ctx, const struct weir_sample* head, __u32 room) {
  struct weir_sample* sample = bpf_ringbuf_reserve(&weir_samples, sizeof *sample + room, 0);
  if (!sample) return false;
  *sample = *head;
  sample->captured = load_start(ctx, sample + 1, head->wire_length, room);
  bpf_ringbuf_submit(sample, BPF_RB_NO_WAKEUP);
  return true;
}

static __always_inline void add_packet(struct weir_traffic* traffic, __u32 length) {
  traffic->packets += 1;
  traffic->bytes += length;
}

// `at` counts bytes from the start of the plan.
__noinline int weir_count(union weir_page* page, __u32 side, __u32 at, __u32 length) {
  struct weir_traffic* traffic = page ? plan_part(page, side, at, sizeof *traffic) : 0;
  if (traffic) add_packet(traffic, length);
  return traffic != 0;
}

static __always_inline __u32 own_counters(const union weir_page* page) {
  return page->plan.counters_at + bpf_get_smp_processor_id() * page->plan.bytes_per_cpu;
}

static __always_inline __u32 slot_counter(const union weir_page* page, __u32 own, __u32 slot) {
  return own + page->plan.slots_offset + slot * sizeof(struct weir_traffic);
}

// Both, or neither and false if the plan was unloaded under this packet.
__noinline int weir_count_both(union weir_page* page, __u32 side, __u32 cell_at, __u32 slot_at,
                               __u32 length) {
  if (!page) return 0;
  struct weir_traffic* of_cell = plan_part(page, side, cell_at, sizeof *of_cell);
  struct weir_traffic* of_slot = plan_part(page, side, slot_at, sizeof *of_slot);
  if (!of_cell || !of_slot) return 0;
  add_packet(of_cell, length);
  add_packet(of_slot, length);
  return 1;
}

// The same, without a call if the counters are in the first page.
static __always_inline bool count_verdict(union weir_page* page, __u32 side, __u32 cell, __u32 slot,
                                          __u32 length) {
  const __u32 size = sizeof(struct weir_traffic);
  const __u32 own = own_counters(page);
  const __u32 cell_at = own + cell * size;
  const __u32 slot_at = slot_counter(page, own, slot);  // the later of the two
  if (UNLIKELY(slot_at >= WEIR_PAGE_BYTES)) return weir_count_both(page, side, cell_at, slot_at, length);
  add_packet(page_part(page, cell_at, size), length);
  add_packet(page_part(page, slot_at, size), length);
  return true;
}
