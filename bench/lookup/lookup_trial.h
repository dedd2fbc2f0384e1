#pragma once

#include "bench/huge_pages.h"
#include "bench/workload.h"

namespace weir::bench {

struct TrialOptions {
  bool ipv6 = false;
  bool with_acl = true;
  bool aimed = false;              // also search for the slowest trace
  unsigned acl_build_limit = 120;  // seconds
  unsigned rounds = 9;
  uint64_t seed = 1;
};

// Without `aimed`, only the first two run.
inline constexpr std::string_view kTraceNames[] = {"ordinary", "misses", "crossed", "longest", "scattered"};
inline constexpr unsigned kTraces = std::size(kTraceNames);

struct TraceResult {
  double weir_mpps = 0;
  double acl_mpps = 0;  // zero if it did not run
  size_t distinct_headers = 0;
  double mean_steps = 0;
  size_t most_steps = 0;
};

struct TrialResult {
  struct Side {
    double mpps = 0;  // the median round; zero if this side did not run
    double build_seconds = 0;
    size_t table_bytes = 0;
  };
  Side weir;
  Side acl;
  size_t tables = 0;
  size_t vector_bits = 0;
  size_t bound = 0;  // in steps
  std::array<TraceResult, kTraces> traces;
  char acl_note[128] = {};  // its settings, or why it did not run
};

// Builds one rule set on both sides, checks their answers, and times them in turn. It runs in a child
// process, since nothing else can stop a build of rte_acl. Throws Error if an answer is wrong.
TrialResult run_trial(const RuleSet& set, const TrialOptions& options, const HugePages& pages);

}  // namespace weir::bench
