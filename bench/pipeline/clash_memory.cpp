#include "bench/pipeline/clash_memory.h"

#include <fmt/core.h>

#include <algorithm>
#include <random>

#include "bench/measure.h"
#include "bench/memory_ring.h"
#include "bench/pipeline/clash_workload.h"
#include "weir/config/install.h"
#include "weir/pipeline/worker.h"

namespace weir::bench {
namespace {

constexpr unsigned kFrameSizes[] = {64, 1020};
constexpr size_t kBurstsPerLap = kMostFlows / kMaxBurst;
constexpr size_t kTimedLaps = 3;

// One policy, and the traffic for it.
class RuleList {
 public:
  RuleList(std::string_view type, size_t rules) : rules_(rules) {
    const std::vector<Flow> flows = scattered_flows(rules);
    install(policy_,
            parse_config(clash_rule_file(type, flows, "{name: in, device: net_null0}"), "clash.yaml"));
    for (const Hit hit : {Hit::First, Hit::Last, Hit::Spread}) {
      std::vector<Tuple>& tuples = tuples_[static_cast<unsigned>(hit)];
      for (size_t n = 0; n < kMostFlows; ++n) tuples.push_back(tuple_of(flows[rule_hit(hit, n)]));
      std::shuffle(tuples.begin(), tuples.end(), std::mt19937(1));
    }
  }

  // Returns the seconds that it took.
  double run(Hit hit, MemoryRing& ring, size_t laps, std::vector<double>* times = nullptr) {
    ring.load(tuples_[static_cast<unsigned>(hit)], laps, times);
    laps_[static_cast<unsigned>(hit)] += laps;
    const Stopwatch watch;
    worker_.run(ring, *burst_);
    return watch.seconds();
  }

  void check_counters() const {
    std::vector<uint64_t> sent(rules_);
    for (const Hit hit : {Hit::First, Hit::Last, Hit::Spread}) {
      for (size_t n = 0; n < kMostFlows; ++n) sent[rule_hit(hit, n)] += laps_[static_cast<unsigned>(hit)];
    }
    size_t n = 0;
    policy_.for_each_rule(0, [&](const RuleInfo& rule) {
      if (rule.traffic.packets != sent[n++])
        throw Error(fmt::format("rule {} counted {} packets of {}", rule.spec.name, rule.traffic.packets,
                                sent[n - 1]));
    });
  }

 private:
  size_t rule_hit(Hit hit, size_t packet) const {
    return hit == Hit::First ? 0 : rules_ - 1 - (hit == Hit::Last ? 0 : packet % rules_);
  }

  size_t rules_;
  Policy policy_{{.ports = {"in"}}};
  Worker worker_{policy_, 0};
  std::unique_ptr<Burst> burst_ = std::make_unique<Burst>();
  std::array<std::vector<Tuple>, 3> tuples_;
  std::array<size_t, 3> laps_{};
};

struct MemoryCase {
  MemoryResult result;
  RuleList* list;
  std::vector<double> rates, shares, burst_times;

  // The first lap warms the caches, and the last is timed burst by burst.
  void take_turn(RuleList& one_rule, MemoryRing& ring) {
    one_rule.run(Hit::First, ring, 1);
    const double baseline = one_rule.run(Hit::First, ring, kTimedLaps);
    list->run(result.hit, ring, 1);
    const double seconds = list->run(result.hit, ring, kTimedLaps);
    rates.push_back(kTimedLaps * kMostFlows / seconds / 1e6);
    shares.push_back(list == &one_rule ? 1 : baseline / seconds);
    burst_times.reserve(burst_times.size() + kBurstsPerLap);
    list->run(result.hit, ring, 1, &burst_times);
  }
};

}  // namespace

std::vector<MemoryResult> time_in_memory(std::string_view type, const std::vector<size_t>& rule_counts,
                                         unsigned rounds) {
  std::vector<std::unique_ptr<RuleList>> lists;
  lists.reserve(rule_counts.size());
  for (const size_t rules : rule_counts) lists.push_back(std::make_unique<RuleList>(type, rules));

  std::vector<MemoryResult> results;
  for (const unsigned frame_size : kFrameSizes) {
    std::vector<MemoryCase> cases;
    for (size_t i = 0; i < lists.size(); ++i) {
      const size_t rules = rule_counts[i];
      for (const Hit hit : {Hit::First, Hit::Last, Hit::Spread}) {
        if (rules > 1 || hit == Hit::First)
          cases.push_back(
              {{type, rules, hit, frame_size, hit == Hit::Spread ? std::min(rules, kMostFlows) : 1},
               lists[i].get()});
      }
    }
    MemoryRing ring(frame_size);
    for (unsigned round = 0; round < rounds; ++round) {
      for (MemoryCase& each : cases) each.take_turn(*lists[0], ring);
    }
    for (MemoryCase& each : cases) {
      each.result.mpps = median(each.rates);
      each.result.kept = median(each.shares);
      each.result.burst_median_us = median(each.burst_times);
      each.result.burst_p99_us = percentile(each.burst_times, 0.99);
      results.push_back(each.result);
    }
  }
  for (const auto& list : lists) list->check_counters();
  return results;
}

}  // namespace weir::bench
