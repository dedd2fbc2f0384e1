#pragma once

#include "weir/cls/stage.h"
#include "weir/pipeline/spec.h"

namespace weir {

inline constexpr unsigned kSequenceBits = 40;

// All that the writer keeps of a rule, in one allocation with its name and match behind it. Workers never see
// it.
struct RuleRecord {
  Order order;
  Deadline expires;
  RuleId id;
  uint32_t line;
  uint32_t match_size;
  uint8_t name_size;
  Origin origin;
  bool needs_connections;  // for its match or for an action
  bool goes_on : 1;        // it has a go_on action
  bool unwraps : 1;
  bool jumps : 1;
  // For the open transaction.
  bool unseen_by_stage : 1;
  bool superseded : 1;

  std::string_view name() const { return {reinterpret_cast<const char*>(this + 1), name_size}; }
  ByteView match() const { return {name().data() + name_size, match_size}; }
  uint32_t priority() const { return static_cast<uint32_t>(order >> kSequenceBits); }
  uint64_t sequence() const { return order & ((uint64_t{1} << kSequenceBits) - 1); }
  StageRule for_stage() const { return {id, order, match()}; }
};
static_assert(sizeof(RuleRecord) == 32);

}  // namespace weir
