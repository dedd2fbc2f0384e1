// Finds the rank of a parsed frame in a plan. The global functions are verified once each.
#pragma once

#include "parse.h"
#include "plan_format.h"

// The only variable, so that the loader can give all ports one map for it.
struct weir_control control;

// The further pages of each side's plan, shared by all ports.
struct {
  __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
  __uint(key_size, sizeof(__u32));
  __uint(value_size, sizeof(__u32));
  __uint(max_entries, 2);
  __array(
      values, struct {
        __uint(type, BPF_MAP_TYPE_ARRAY);
        __uint(key_size, sizeof(__u32));
        __uint(value_size, WEIR_PAGE_BYTES);
        __uint(max_entries, 1);
        __uint(map_flags, BPF_F_INNER_MAP | BPF_F_MMAPABLE);
      });
} weir_plans SEC(".maps");

static __always_inline union weir_page* further_page(__u32 side, __u32 number) {
  void* pages = bpf_map_lookup_elem(&weir_plans, &side);
  return pages ? bpf_map_lookup_elem(pages, &number) : 0;
}

#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

static __always_inline union weir_page* first_page(__u32 side) {
  union weir_page* page = &control.first_pages[side];
  asm("" : "+r"(page));  // or the compiler works it out anew for each use
  return page;
}

// `size`, a power of two, is also the alignment.
static __always_inline void* page_part(union weir_page* page, __u32 at, __u32 size) {
  __u64 within = at;
  asm volatile("" : "+r"(within));  // or the compiler drops the mask that the verifier needs
  return page->bytes + (within & (WEIR_PAGE_BYTES - size));
}

// Null if the plan was unloaded under this packet.
static __always_inline void* plan_part(union weir_page* page, __u32 side, __u32 at, __u32 size) {
  if (UNLIKELY(at >= WEIR_PAGE_BYTES)) {
    page = further_page(side, (at >> WEIR_PAGE_BITS) - 1);
    if (!page) return 0;
  }
  return page_part(page, at, size);
}

// The rank of slot 0, which comes before all else and is always WEIR_UNKNOWN.
#define UNSURE 0

__noinline int weir_meets(const struct frame* frame, const union weir_page* page, __u32 next) {
  if (!frame || !page) return 0;
  for (int count = 0; count < WEIR_MAX_MATCH_TESTS; ++count) {
    const struct weir_test* test = &page->plan.tests[next % WEIR_MAX_PLAN_TESTS];
    const __u64 word = test->word;
    if (word >= WEIR_WORDS) break;
    next = (frame->word[word] & test->mask) - test->low <= test->span ? test->if_true : test->if_false;
    if (next <= WEIR_MET) break;
  }
  return next == WEIR_MET;
}

// In one load: `first` in the low half, and `count` in the high.
static __always_inline __u64 read_index(const struct weir_index* index) {
  return *(const volatile __u64*)index;
}

__noinline __u32 weir_narrow_step(union weir_page* page, __u32 side, const struct weir_table* table,
                                  __u32 value) {
  if (!page || !table) return UNSURE;
  const struct weir_index* index =
      plan_part(page, side, table->index_at + (value >> table->index_shift) * sizeof *index, sizeof *index);
  if (!index) return UNSURE;
  const struct weir_narrow_step* step;
  const __u64 run = read_index(index);
  __u32 at = table->steps_at + (__u32)run * sizeof *step;
  __u32 count = run >> 32;
  for (int round = 0; round < 26 && count > 1; ++round) {
    const __u32 half = count / 2;
    step = plan_part(page, side, at + half * sizeof *step, sizeof *step);
    if (!step) return UNSURE;
    __s64 above = ((__s64)step->start - value - 1) >> 63;
    asm volatile("" : "+r"(above));  // keeps the search free of branches that cannot be predicted
    at += half * sizeof *step & above;
    count -= half;
  }
  step = plan_part(page, side, at, sizeof *step);
  return step && count == 1 ? step->rank : UNSURE;
}

static __always_inline __u32 narrow_rank(union weir_page* page, __u32 side, const struct weir_table* table,
                                         __u32 value) {
  if (table->buckets_at) {
    const struct weir_narrow_bucket* bucket = plan_part(
        page, side, table->buckets_at + (weir_narrow_hash(value) & table->bucket_mask) * sizeof *bucket,
        sizeof *bucket);
    if (!bucket) return UNSURE;
#pragma unroll
    for (int cell = 0; cell < WEIR_NARROW_CELLS; ++cell) {
      if (bucket->value[cell] == value && bucket->rank[cell]) return bucket->rank[cell] - 1;
    }
  }
  return table->index_at ? weir_narrow_step(page, side, table, value) : WEIR_NO_RANK;
}

__noinline __u32 weir_wide_step(union weir_page* page, __u32 side, const struct weir_table* table, __u64 high,
                                __u64 low) {
  if (!page || !table) return UNSURE;
  const struct weir_index* index = plan_part(
      page, side, table->index_at + (high >> 32 >> table->index_shift) * sizeof *index, sizeof *index);
  if (!index) return UNSURE;
  const struct weir_wide_step* step;
  const __u64 run = read_index(index);
  __u32 at = table->steps_at + (__u32)run * sizeof *step;
  __u32 count = run >> 32;
  for (int round = 0; round < 26 && count > 1; ++round) {
    const __u32 half = count / 2;
    step = plan_part(page, side, at + half * sizeof *step, sizeof *step);
    if (!step) return UNSURE;
    if (step->high < high || (step->high == high && step->low <= low)) at += half * sizeof *step;
    count -= half;
  }
  step = plan_part(page, side, at, sizeof *step);
  return step && count == 1 ? step->rank : UNSURE;
}

static __always_inline __u32 wide_rank(union weir_page* page, __u32 side, const struct weir_table* table,
                                       __u64 high, __u64 low) {
  if (table->buckets_at) {
    const struct weir_wide_bucket* bucket = plan_part(
        page, side, table->buckets_at + (weir_wide_hash(high, low) & table->bucket_mask) * sizeof *bucket,
        sizeof *bucket);
    if (!bucket) return UNSURE;
#pragma unroll
    for (int cell = 0; cell < WEIR_WIDE_CELLS; ++cell) {
      if (bucket->low[cell] == low && bucket->high[cell] == high && bucket->rank[cell])
        return bucket->rank[cell] - 1;
    }
  }
  return table->index_at ? weir_wide_step(page, side, table, high, low) : WEIR_NO_RANK;
}

__noinline __u32 weir_group_rank(const struct frame* frame, union weir_page* page, __u32 side,
                                 const struct weir_group* group) {
  if (!frame || !page || !group) return UNSURE;
  if (group->start != WEIR_MET && !weir_meets(frame, page, group->start)) return WEIR_NO_RANK;
  const __u32 tag = frame->word[WEIR_WORD_TAG];
  const __u32 key = group->key;
  __u32 value;
  if (key == WEIR_KEY_SRC || key == WEIR_KEY_DST) {
    const __u32* words = &frame->word[key == WEIR_KEY_SRC ? WEIR_WORD_SRC : WEIR_WORD_DST];
    if (!(tag & WEIR_TAG_IP)) return WEIR_NO_RANK;
    if (tag & WEIR_TAG_IPV6) {
      return wide_rank(page, side, &group->wide, (__u64)words[0] << 32 | words[2],
                       (__u64)words[4] << 32 | words[6]);
    }
    value = *words;
  } else {
    if (key == WEIR_KEY_NONE) return group->first;
    if (!(tag & WEIR_TAG_PORTS)) return WEIR_NO_RANK;
    value = frame->word[WEIR_WORD_PORTS] >> (key == WEIR_KEY_SRC_PORT ? 16 : 0) & 0xffff;
  }
  return narrow_rank(page, side, &group->narrow, value);
}
