// Picks packets for the sample stream among those that XDP decides.
#pragma once

#include "plan_lookup.h"
#include "settings.h"

// Shared by all ports. It is apart from the captures' ring, which a capture of a flood keeps full.
struct {
  __uint(type, BPF_MAP_TYPE_RINGBUF);
  __uint(max_entries, WEIR_STREAM_RING_BYTES);
} weir_stream SEC(".maps");

// Copies as much of the frame as fits, and returns how much that was.
static __always_inline __u32 load_start(struct xdp_md* ctx, void* to, __u32 length, __u32 room) {
  // Linux 6.1 learns no lower bound from a test for zero, so the size is bounded while it is one too small.
  __u64 size = length - 1ULL;
  asm volatile("" : "+r"(size));
  if (size > room - 1) size = room - 1;
  asm volatile("" : "+r"(size));
  size += 1;
  return bpf_xdp_load_bytes(ctx, 0, to, size) == 0 ? size : 0;
}

// In generic mode several CPUs may serve one queue. Their races only blur the sampling.
static __always_inline struct weir_picker* own_picker(const struct xdp_md* ctx) {
  __u64 index = settings.port * 64 + ctx->rx_queue_index;
  asm volatile("" : "+r"(index));  // or the compiler drops the mask that the verifier needs
  return &control.pickers[index % WEIR_PICKERS];
}

static __always_inline struct weir_lane* lane_of(struct weir_picker* picker, __u32 slot, __u32 source_cell,
                                                 bool dropped) {
  if (!dropped) return &picker->lanes[WEIR_LANE_ADMITTED];
  const __u64 busy = picker->busy[WEIR_CELLS_SOURCE] >> source_cell % WEIR_STREAM_CELLS &
                     picker->busy[WEIR_CELLS_RULE] >> slot % WEIR_STREAM_CELLS;
  return busy & 1 ? &picker->lanes[WEIR_LANE_BUSY_DROPS] : &picker->lanes[WEIR_LANE_RARE_DROPS];
}

__noinline int weir_send_to_stream(struct xdp_md* ctx, __u32 slot, __u32 origin, __u32 weight) {
  // Or clang 14 puts the subtraction off, and spills half a pointer, which Linux 6.1 refuses.
  __u64 length = (long)ctx->data_end - (long)ctx->data;
  asm volatile("" : "+r"(length));
  struct weir_stream_sample* sample = bpf_ringbuf_reserve(&weir_stream, sizeof *sample, 0);
  if (!sample) {
    __sync_fetch_and_add(&control.lost_from_stream, 1);
    return 0;
  }
  sample->nanoseconds = bpf_ktime_get_ns();
  sample->weight = weight;
  sample->slot = slot;
  sample->wire_length = length;
  sample->port = settings.port;
  sample->origin = origin;
  sample->captured = load_start(ctx, sample->frame, length, WEIR_STREAM_BYTES);
  bpf_ringbuf_submit(sample, BPF_RB_NO_WAKEUP);
  return 0;
}

// For a packet that starts a period, or finds its lane's countdown at zero.
__noinline int weir_pick(struct xdp_md* ctx, __u32 slot, __u32 origin, __u32 source_cell, int dropped) {
  const __u64 random = (__u64)bpf_get_prandom_u32() << 32 | bpf_get_prandom_u32();
  struct weir_picker* picker = own_picker(ctx);
  const __u32 period = *(const volatile __u32*)&control.pace.period;
  if (period != picker->period) weir_begin_period(picker, period);
  struct weir_lane* lane = lane_of(picker, slot, source_cell, dropped);
  const int extra_bits = lane == &picker->lanes[WEIR_LANE_RARE_DROPS] ? WEIR_RARE_EXTRA_BITS : 0;
  const __u32 weight =
      weir_lane_pick(lane, control.pace.quota_bits + extra_bits, control.pace.top_level, random);
  if (weight == 0) return 0;
  if (dropped) {
    weir_count_drop(picker, WEIR_CELLS_SOURCE, source_cell, weight);
    weir_count_drop(picker, WEIR_CELLS_RULE, slot, weight);
  }
  return weir_send_to_stream(ctx, slot, origin, weight);
}

// `origin` is as in weir_stream_sample, and `source` as weir_source_cell takes it.
static __always_inline void offer_to_stream(struct xdp_md* ctx, __u32 slot, __u32 origin, __u32 source,
                                            bool dropped) {
  const __u32 period = *(const volatile __u32*)&control.pace.period;
  if (period == 0) return;
  struct weir_picker* picker = own_picker(ctx);
  const __u32 source_cell = weir_source_cell(source);
  volatile __u32* countdown = &lane_of(picker, slot, source_cell, dropped)->left;
  const __u32 left = *countdown;
  if (UNLIKELY(left == 0 || period != picker->period)) {
    weir_pick(ctx, slot, origin, source_cell, dropped);
  } else {
    *countdown = left - 1;
  }
}
