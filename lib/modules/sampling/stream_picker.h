// How a worker, or a queue in XDP, picks packets for the sample stream. It is C, so that both run the same
// code.
//
// A lane cuts its packets into blocks, and picks one of each block at random. So every packet has exactly the
// chance that its weight says, whatever the traffic's rhythm, and the others cost a subtraction. Blocks
// double as a period's count does, which bounds the samples without waiting for the writer.
#pragma once

#include <linux/types.h>

#define WEIR_PICKER_INLINE static inline __attribute__((always_inline))

#define WEIR_STREAM_BYTES 128
#define WEIR_MOST_QUOTA_BITS 13  // holds even against `top_level`
#define WEIR_TOP_LEVEL 24
#define WEIR_STREAM_CELLS 64
// A cell is busy with this many drops in a window of periods, and stays so through the next window.
#define WEIR_BUSY_DROPS 64
#define WEIR_WINDOW_BITS 3
#define WEIR_SOURCE_FACTOR 0x9e3779b1U
#define WEIR_SOURCE_SHIFT 26

// The writer sets it.
struct weir_stream_pace {
  __u32 period;     // counts tenths of a second; 0 to pick nothing
  __u8 quota_bits;  // in steady traffic a lane picks at most 2^quota_bits in a period,
  __u8 top_level;   // or more, to keep its blocks to 2^top_level
  __u16 unused;
} __attribute__((aligned(8)));

struct weir_lane {
  __u32 left;    // packets before the next pick
  __u32 rest;    // of the block, behind that pick
  __u32 weight;  // the block's size; 0 before the period's first block
  __u32 count;   // packets from the start of the period to the end of the block
  __u32 before;  // packets in the period before
};

enum weir_lane_kind { WEIR_LANE_ADMITTED, WEIR_LANE_BUSY_DROPS, WEIR_LANE_RARE_DROPS, WEIR_LANES };

// Rare drops are bounded by the cells. Their lane needs room for the start of a flood, which fills all of
// those.
#define WEIR_RARE_EXTRA_BITS 3

// Sources, and rules, are hashed to cells.
enum weir_cell_kind { WEIR_CELLS_SOURCE, WEIR_CELLS_RULE, WEIR_CELL_KINDS };

// All zero at first.
struct weir_picker {
  __u64 busy[WEIR_CELL_KINDS];  // a bit for each cell
  __u32 period;
  struct weir_lane lanes[WEIR_LANES];
  __u64 busy_in_window[WEIR_CELL_KINDS];
  __u8 drops[WEIR_CELL_KINDS][WEIR_STREAM_CELLS];  // in this window
} __attribute__((aligned(64)));

// `source` is an IPv4 address, or the first, second and last word of an IPv6 address under XOR.
WEIR_PICKER_INLINE __u32 weir_source_cell(__u32 source) {
  return source * WEIR_SOURCE_FACTOR >> WEIR_SOURCE_SHIFT;
}

// BPF has no instruction for it.
WEIR_PICKER_INLINE int weir_bit_width(__u32 value) {
  value |= value >> 1;
  value |= value >> 2;
  value |= value >> 4;
  value |= value >> 8;
  value |= value >> 16;
  value -= value >> 1 & 0x55555555;
  value = (value & 0x33333333) + (value >> 2 & 0x33333333);
  return (int)(((value + (value >> 4)) & 0x0f0f0f0f) * 0x01010101 >> 24);
}

WEIR_PICKER_INLINE void weir_begin_block(struct weir_lane* lane, int quota_bits, int top_level,
                                         __u32 random) {
  const int width = weir_bit_width(lane->count | lane->before);
  int level = width - quota_bits;
  if (level > top_level) level = top_level;
  if (level < width - WEIR_MOST_QUOTA_BITS) level = width - WEIR_MOST_QUOTA_BITS;
  const __u32 size = level > 0 ? 1U << (level & 31) : 1;
  const __u32 place = random & (size - 1);
  lane->left = lane->rest + place;
  lane->rest = size - 1 - place;
  lane->weight = size;
  lane->count += size;
}

// For the packet that finds `left` at zero. Returns its weight, or 0 if it is not picked after all.
WEIR_PICKER_INLINE __u32 weir_lane_pick(struct weir_lane* lane, int quota_bits, int top_level, __u64 random) {
  if (lane->weight == 0) {
    weir_begin_block(lane, quota_bits, top_level, (__u32)(random >> 32));
    if (lane->left != 0) {
      --lane->left;
      return 0;
    }
  }
  const __u32 weight = lane->weight;
  weir_begin_block(lane, quota_bits, top_level, (__u32)random);
  return weight;
}

WEIR_PICKER_INLINE void weir_lane_restart(struct weir_lane* lane, int follows) {
  lane->before = follows && lane->weight != 0 ? lane->count - lane->left - lane->rest - 1 : 0;
  lane->left = lane->rest = lane->weight = lane->count = 0;
}

// A writer that was busy may have left a period out.
WEIR_PICKER_INLINE int weir_period_follows(const struct weir_picker* picker, __u32 period) {
  return period - picker->period <= 2;
}

WEIR_PICKER_INLINE void weir_begin_period(struct weir_picker* picker, __u32 period) {
  const int follows = weir_period_follows(picker, period);
  for (int lane = 0; lane < WEIR_LANES; ++lane) weir_lane_restart(&picker->lanes[lane], follows);
  const __u32 windows = (period >> WEIR_WINDOW_BITS) - (picker->period >> WEIR_WINDOW_BITS);
  picker->period = period;
  if (windows == 0) return;
  for (int kind = 0; kind < WEIR_CELL_KINDS; ++kind) {
    picker->busy[kind] = windows == 1 ? picker->busy_in_window[kind] : 0;
    picker->busy_in_window[kind] = 0;
  }
  __builtin_memset(picker->drops, 0, sizeof picker->drops);
}

// For a drop that was picked.
WEIR_PICKER_INLINE void weir_count_drop(struct weir_picker* picker, enum weir_cell_kind kind, __u32 cell,
                                        __u32 weight) {
  cell %= WEIR_STREAM_CELLS;
  const __u32 drops = picker->drops[kind][cell] + weight;
  if (drops < WEIR_BUSY_DROPS) {
    picker->drops[kind][cell] = (__u8)drops;
    return;
  }
  picker->busy[kind] |= 1ULL << cell;
  picker->busy_in_window[kind] |= 1ULL << cell;
}
