#pragma once

#include <bitset>

#include "weir/packet/port_spec.h"
#include "weir/pipeline/burst_hook.h"
#include "weir/pipeline/cache_chain.h"
#include "weir/pipeline/policy.h"
#include "weir/pipeline/rule_table.h"

namespace weir {

class AnswerSources;
class FragmentPlan;

// A Layout made ready for the packet path. It never changes, so any thread may read it.
struct Routing {
  struct Scope {
    std::bitset<kMaxPorts> ports;
    std::bitset<kMaxQueues> queues;
    bool all_queues;

    bool covers(const Burst& burst) const {
      return ports[burst.in_port] && (all_queues || (burst.queue < kMaxQueues && queues[burst.queue]));
    }
  };

  // Throws InputError if the layout is bad. `keys` has one for each stage.
  Routing(Layout from, std::span<const StageKey> keys, const ActionContext& context);

  std::optional<size_t> find_stage(std::string_view name) const;

  Layout layout;
  Outcome unmatched;
  Outcome malformed;
  std::vector<Scope> scopes;
  std::vector<uint16_t> position_of_key;
  std::unordered_map<std::string_view, size_t> position_of_name;
};

// One version of the policy. A worker loads it once a burst.
struct Snapshot {
  struct Step {
    const Classifier* classifier;
    const SegmentedArray<Outcome*>* outcomes;
    StageCounters* counters;  // one for each worker
    bool monitor;
    bool is_large;                          // its counters and outcomes are worth prefetching
    const RuleTable* table;                 // for the writer, which names the rules of samples
    const Outcome* only_outcome = nullptr;  // as a block list has, so that no packet needs to look its own up
    bool goes_on = false;                   // some rule has a go_on action
    const Routing::Scope* scope = nullptr;  // null if it is for all ports and queues
    const CacheChain* chain = nullptr;
  };

  std::shared_ptr<const Routing> routing;
  std::vector<Step> steps;
  WordSet words_read = 0;
  bool looks_into_tunnels = false;  // for `fragments`
  std::vector<CacheChain> chains;
  std::vector<std::shared_ptr<HookPlan>> hooks;
  bool reads_resets = false;   // a hook must see every TCP reset, whatever the rules would do with it
  bool hooks_rewrite = false;  // a hook changes frames, with no action before it

  // See answers.h.
  bool answers_any = false;  // packets of any size may get an answer
  uint32_t icmp_pps = 0;     // from each worker
  std::shared_ptr<const AnswerSources> answer_sources;

  std::shared_ptr<FragmentPlan> fragments;  // null if each fragment is judged alone
};

}  // namespace weir
