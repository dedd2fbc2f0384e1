// Whether a packet is touched by a change of rules that the plan in force does not have yet.
#pragma once

#include "plan_lookup.h"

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

// `rank` is that of the entry that would decide.
__noinline int weir_meets_pending(const struct frame* frame, const union weir_page* page, __u32 rank,
                                  int only_tightening) {
  if (!frame || !page) return 1;
  for (__u32 i = 0; i < WEIR_MAX_PENDING && i < *(const volatile __u32*)&page->plan.pending_count; ++i) {
    const struct weir_pending* pending = &page->plan.pending[i];
    if (rank < pending->rank || (only_tightening && !pending->tightens)) continue;
    if (pending->start == WEIR_MET || weir_meets(frame, page, pending->start)) return 1;
  }
  return 0;
}

// Returns the test that it has come to.
__noinline __u32 weir_follow_log(const struct frame* frame, __u32 side, __u32 next) {
  if (!frame) return WEIR_MET;
  for (int count = 0; count < WEIR_LOG_STRIDE && next > WEIR_MET; ++count) {
    const struct weir_test* test = &control.logs[side & 1].tests[next % WEIR_LOG_TESTS];
    const __u64 word = test->word;
    if (word >= WEIR_WORDS) return WEIR_MET;
    next = (frame->word[word] & test->mask) - test->low <= test->span ? test->if_true : test->if_false;
  }
  return next;
}

__noinline int weir_meets_log(struct frame* frame, __u32 side, __u32 rank) {
  if (!frame) return 1;
  frame->word[WEIR_WORD_MARK] = rank;
  __u32 next = *(const volatile __u32*)&control.logs[side & 1].start;
  for (int count = 0; count < WEIR_LOG_TESTS / WEIR_LOG_STRIDE && next > WEIR_MET; ++count)
    next = weir_follow_log(frame, side, next);
  return next != WEIR_NOT_MET;
}

// It spoils the frame's mark.
static __always_inline bool may_be_forbidden(struct frame* frame, const union weir_page* page,
                                             __u64 the_switch, __u32 rank) {
  return (the_switch & WEIR_SWITCH_PENDING && weir_meets_pending(frame, page, rank, true)) ||
         (the_switch >> WEIR_SWITCH_EXEMPTIONS_SHIFT && weir_is_exempt(frame, the_switch) &&
          weir_meets_log(frame, side_of(the_switch), rank));
}

static __always_inline __u8 count_patches(void) {
  asm volatile("" ::: "memory");
  return *(const volatile __u64*)&control.patches;
}

static __always_inline bool is_touched(const struct frame* frame, const union weir_page* page,
                                       __u64 the_switch, __u32 rank) {
  return (the_switch >> WEIR_SWITCH_EXEMPTIONS_SHIFT && weir_is_exempt(frame, the_switch)) ||
         (the_switch & WEIR_SWITCH_PENDING && weir_meets_pending(frame, page, rank, false));
}
