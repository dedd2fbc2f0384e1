// Takes a frame through the stages of the plan in force: ahead of the workers, or in their place.
#pragma once

#include "changes.h"
#include "connections.h"
#include "count.h"

// The verifier does not follow values in a caller's memory. In registers it would walk each pair of a group
// and an earlier winner, which takes it past its limit.
struct search {
  __u64 groups;  // a bit for each one that is still to be looked at; at first, for those to leave out
  __u32 limit;
  __u32 best;
  __u32 passed[WEIR_MAX_PASSED];  // the slots that the packet has gone on from
  __u32 monitor;                  // as in weir_sample
  __u32 one_in;                   // of the rule that decides
  __u8 side;
  __u8 held : 1;      // no worker is there
  __u8 stops_at : 7;  // flags of a rule that leave this packet to the workers
  __u8 winner;
  __u8 action;
  __u8 passed_count;
  __u8 knows_state;
  __u8 queue_class;
  __u8 patches;  // when it began
};

// Notes the packet's ct_state, or returns false if only a worker can know it.
__noinline int weir_note_state(struct xdp_md* ctx, struct frame* frame, int held) {
  void* table = connection_table();
  const union weir_connections_value* first = table ? table_value(table, 0) : 0;
  if (!frame || !first) return 0;
  // Later fragments follow their first, so a worker must see it.
  if (frame->word[WEIR_WORD_TAG] & WEIR_TAG_FRAGMENT && !held) return 0;
  struct reading reading = {};
  const int shape = weir_read_connection(ctx, frame, &reading);
  // In a worker's place it counts as invalid, so that it still meets the rules.
  if (shape == SHAPE_UNUSUAL && !held) return 0;
  if (shape == SHAPE_UNTRACKED) return 1;
  __u32 state = WEIR_CT_INVALID;
  if (shape == SHAPE_PLAIN || shape == SHAPE_ERROR) {
    const bool is_error = shape == SHAPE_ERROR;
    const __u64 hash = weir_tuple_hash(&reading.tuple, first->head.secret);
    const __u32 entry = weir_find_connection(&reading.tuple, hash, first->head.bucket_mask);
    state = entry ? weir_judge_member(&reading, entry, weir_tuple_mark(hash), is_error) : 0;
    if (state == 0 && first->head.workers_track && !held) return 0;
    if (state == 0) {
      state = weir_state_of_stranger(reading.tuple.parts.kind, reading.segment.flags, is_error,
                                     first->head.tcp_pickup);
    }
  }
  frame->word[WEIR_WORD_NOTES] = WEIR_CT_TRACKED | state;
  return 1;
}

static __always_inline bool learn_state(struct xdp_md* ctx, struct frame* frame, const union weir_page* page,
                                        struct search* search) {
  if (search->knows_state) return true;
  search->knows_state = page->plan.tracking == WEIR_TRACKS_HOST && weir_note_state(ctx, frame, search->held);
  return search->knows_state;
}

// Applies the best entry so far, which no later group can beat. Returns whether the packet goes on.
__noinline int weir_follow_rule(union weir_page* page, struct search* search) {
  if (!page || !search || search->best >= search->limit) return 0;
  const __u32 slot = search->best / 2;
  const volatile struct weir_rule* rule =
      plan_part(page, search->side, page->plan.rules_at + slot * sizeof *rule, sizeof *rule);
  if (!rule || rule->flags & search->stops_at) return 0;
  const __u8 action = search->held ? rule->held_action : rule->action;
  if (action != WEIR_GO_ON) {
    search->action = action;
    search->one_in = rule->one_in;
    return 0;
  }
  if (!search->held) {
    const __u64 count = search->passed_count;
    if (count >= WEIR_MAX_PASSED) return 0;
    search->passed[count] = slot;
    search->passed_count = count + 1;
    if (rule->flags & WEIR_RULE_MONITORS) search->monitor = slot + 1;
  }
  search->groups &= ~0ULL << rule->next_group % WEIR_MAX_GROUPS;
  search->best = search->limit;
  return 1;
}

// Leaves `action` unknown if the packet gets past all entries below the limit. Returns true if it has come to
// a stage that needs the packet's state, and can go on from there.
__noinline int weir_search(const struct frame* frame, union weir_page* page, struct search* search) {
  if (!frame || !page || !search) return 0;
  for (__u32 index = 0; index < WEIR_MAX_GROUPS; ++index) {
    const struct weir_group* group = &page->plan.groups[index];
    if (group->first >= search->best && (!weir_follow_rule(page, search) || group->first >= search->limit))
      return 0;
    if (!(search->groups >> index & 1)) continue;
    if (group->tracked && !search->knows_state) {
      search->groups &= ~0ULL << index;
      return 1;
    }
    const __u32 rank = weir_group_rank(frame, page, search->side, group);
    if (rank >= search->best) continue;
    search->best = rank;
    search->winner = index;
  }
  return 0;
}

static __always_inline void search_plan(struct xdp_md* ctx, struct frame* frame, union weir_page* page,
                                        struct search* search) {
  const __u32 port = frame->word[WEIR_WORD_IN_PORT] % WEIR_MAX_PORTS;
  const __u8 queue_class = page->plan.class_of[port][ctx->rx_queue_index % WEIR_MAX_QUEUES];
  search->queue_class = queue_class;
  search->groups = page->plan.groups_of_class[queue_class] & ~search->groups;
  search->best = search->limit;
  if (!weir_search(frame, page, search)) return;
  if (learn_state(ctx, frame, page, search)) {
    weir_search(frame, page, search);
  } else {
    search->best = UNSURE;
  }
}

__noinline int weir_count_passed(union weir_page* page, const struct search* search, __u32 length) {
  if (!page || !search) return 0;
  const __u32 own = own_counters(page);
  for (__u32 i = 0; i < WEIR_MAX_PASSED && i < search->passed_count; ++i)
    weir_count(page, search->side, slot_counter(page, own, search->passed[i]), length);
  return 0;
}

__noinline int weir_take_sample(struct xdp_md* ctx, const struct frame* frame, const struct search* search) {
  if (!frame || !search || (__u64)bpf_get_prandom_u32() * search->one_in >> 32 != 0) return 0;
  const struct weir_sample head = {.slot = search->best / 2,
                                   .monitor = search->monitor,
                                   .one_in = search->one_in,
                                   .wire_length = frame->word[WEIR_WORD_LENGTH],
                                   .port = frame->word[WEIR_WORD_IN_PORT],
                                   .side = search->side};
  const bool sent = head.wire_length <= WEIR_SHORT_SAMPLE ? send_sample(ctx, &head, WEIR_SHORT_SAMPLE)
                                                          : send_sample(ctx, &head, WEIR_LONG_SAMPLE);
  if (!sent) __sync_fetch_and_add(&control.lost_samples, 1);
  return 0;
}

// The words of another family are zero.
__noinline int weir_stream_verdict(struct xdp_md* ctx, const struct frame* frame,
                                   const struct search* search) {
  if (!frame || !search) return 0;
  const __u32* source = &frame->word[WEIR_WORD_SRC];
  offer_to_stream(ctx, search->best / 2, search->side, source[0] ^ source[2] ^ source[6],
                  search->action == WEIR_DROP);
  return 0;
}

#define STOPS_ANYWHERE 0xff

__noinline int weir_fragment_stops(const struct frame* frame, __u64 the_switch) {
  const __u32 tag = frame ? frame->word[WEIR_WORD_TAG] : 0;
  if (!(tag & WEIR_TAG_FRAGMENT)) return 0;
  if (tag & WEIR_TAG_FIRST_FRAGMENT) {
    return WEIR_RULE_LEAVES_FRAGMENTS | WEIR_RULE_LEAVES_FIRST_FRAGMENTS |
           (tag & WEIR_TAG_IPV6 ? WEIR_RULE_LEAVES_HIDDEN_PROTOCOLS : 0);
  }
  // A rule that the plan lacks may meet its first fragment, and there is no telling from this one.
  if (the_switch & WEIR_SWITCH_PENDING ||
      the_switch >> (WEIR_SWITCH_EXEMPTIONS_SHIFT + WEIR_EXEMPTION_SRC_PORT))
    return STOPS_ANYWHERE;
  const bool hides_protocol = tag & WEIR_TAG_IPV6 && is_extension_header(tag & 0xff);
  return WEIR_RULE_LEAVES_FRAGMENTS | (hides_protocol ? WEIR_RULE_LEAVES_HIDDEN_PROTOCOLS : 0);
}

// WEIR_DROP or WEIR_PASS, with the packet counted. Whatever goes wrong, it is WEIR_UNKNOWN, and nothing has
// been counted. Without `may_pass`, so is what it would pass.
static __always_inline enum weir_action decide(struct xdp_md* ctx, struct frame* frame, __u64 the_switch,
                                               bool may_pass) {
  const __u32 side = side_of(the_switch);
  union weir_page* page = first_page(side);
  const int stops_at = weir_fragment_stops(frame, the_switch);
  if (stops_at == STOPS_ANYWHERE) return WEIR_UNKNOWN;
  struct search search = {
      .limit = the_switch, .side = side, .stops_at = stops_at, .patches = count_patches()};
  search_plan(ctx, frame, page, &search);
  // It may have seen some groups before a patch, and others after it.
  if ((search.patches & ~1) != count_patches()) return WEIR_UNKNOWN;
  const enum weir_action action = search.action;
  const bool passes = action == WEIR_PASS;
  if (passes ? !may_pass : action != WEIR_DROP) return WEIR_UNKNOWN;
  // A worker would translate it, if it is of a connection of the workers'.
  if (passes && page->plan.tracking && !learn_state(ctx, frame, page, &search)) return WEIR_UNKNOWN;
  if (is_touched(frame, page, the_switch, search.best)) return WEIR_UNKNOWN;

  const __u32 length = frame->word[WEIR_WORD_LENGTH];
  const __u32 slot = search.best / 2;
  if (!count_verdict(page, side, weir_cell(search.queue_class, search.winner, passes), slot, length))
    return WEIR_UNKNOWN;
  if (search.passed_count != 0) weir_count_passed(page, &search, length);
  if (the_switch & WEIR_SWITCH_SAMPLING && search.one_in != 0) weir_take_sample(ctx, frame, &search);
  weir_stream_verdict(ctx, frame, &search);
  return action;
}

static __always_inline bool parse_afresh(struct xdp_md* ctx, struct frame* frame, __u32 port) {
  const __u32 length = (long)ctx->data_end - (long)ctx->data;
  __builtin_memset(frame, 0, sizeof *frame);
  frame->end = length;
  frame->word[WEIR_WORD_LENGTH] = length;
  frame->word[WEIR_WORD_IN_PORT] = port;
  return weir_parse(ctx, frame);
}

// Whether the host gets a packet that no worker takes. `lenient` is for `on_exit: keep`, which drops only
// what the rules may drop. `round` is 0 or 1, and both must agree.
__noinline int weir_hold(struct xdp_md* ctx, __u32 port, int lenient, __u32 round) {
  const __u64 the_switch = read_switch();
  if (the_switch & WEIR_SWITCH_NO_PLAN) return lenient;
  const __u32 side = side_of(the_switch);
  union weir_page* page = first_page(side);
  if (round != 0 && page->plan.left_out[0] == page->plan.left_out[1]) return 1;
  struct frame frame;
  if (!parse_afresh(ctx, &frame, port)) return lenient || page->plan.passes_malformed;
  const __u32 limit = *(const volatile __u32*)&page->plan.valid_end;
  struct search search = {.groups = page->plan.left_out[round & 1], .limit = limit, .side = side, .held = 1};
  search_plan(ctx, &frame, page, &search);
  // Where a change may have forbidden it, a loss is better than a leak.
  const bool is_stale = search.best >= limit && limit < page->plan.end;
  if (is_stale || may_be_forbidden(&frame, page, the_switch, search.best)) return 0;
  if (search.action == WEIR_UNKNOWN) return lenient || page->plan.passes_unknown;
  return search.action == WEIR_PASS || (search.action == WEIR_SEND && lenient);
}
