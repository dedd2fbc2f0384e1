#include "bench/lookup/lookup_trial.h"

#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <utility>

#include "bench/lookup/acl_lookup.h"
#include "bench/lookup/engine_lookup.h"
#include "bench/lookup/lookup_aim.h"
#include "bench/measure.h"

namespace weir::bench {
namespace {

constexpr size_t kTraceHeaders = size_t{1} << 18;
constexpr size_t kHeadersSearchedLinearly = 2048;
constexpr double kRoundSeconds = 0.04;

// What the child leaves for its parent.
struct TrialProgress {
  TrialResult result;
  std::array<bool, 2> too_slow = {};  // by AclLookup::Tries; set while it builds
  char error[256] = {};
};

template <size_t Size>
void set_text(char (&text)[Size], std::string_view value) {
  text[value.copy(text, Size - 1)] = '\0';
}

// The first pass only refills the caches that the other side emptied.
template <class Side>
double time_round(Side& side, std::span<uint32_t> answers) {
  side.run(answers);
  const Stopwatch watch;
  size_t lookups = 0;
  for (; watch.seconds() < kRoundSeconds; lookups += answers.size()) side.run(answers);
  return static_cast<double>(lookups) / watch.seconds() / 1e6;
}

// Each size of trie that builds in time, with its fastest method. Large ones come first, since a build that
// runs out of time takes those before it along.
std::vector<std::unique_ptr<AclLookup>> build_acls(const RuleSet& set, std::span<const Header> trace,
                                                   const TrialOptions& options, TrialProgress& report) {
  std::vector<std::unique_ptr<AclLookup>> built;
  std::vector<uint32_t> answers(trace.size() / 4);
  for (const auto tries : {AclLookup::Tries::Large, AclLookup::Tries::Small}) {
    bool& too_slow = report.too_slow[static_cast<size_t>(tries)];
    if (!options.with_acl || std::exchange(too_slow, true)) continue;
    ::alarm(options.acl_build_limit);
    try {
      built.push_back(std::make_unique<AclLookup>(set.rules, trace, options.ipv6, tries));
      built.back()->choose_fastest(answers);
    } catch (const Error& error) {
      set_text(report.result.acl_note, error.what());
    }
    ::alarm(0);
    too_slow = false;
  }
  return built;
}

struct TraceRun {
  std::vector<Header> trace;
  std::vector<uint32_t> weir_answers = std::vector<uint32_t>(trace.size());
  std::vector<uint32_t> acl_answers = std::vector<uint32_t>(trace.size());
  std::vector<double> weir_rates;
  std::array<std::vector<double>, 2> acl_rates;  // for each build

  size_t faster_acl() const { return median(acl_rates[1]) > median(acl_rates[0]) ? 1 : 0; }
};

void check_answers(const RuleSet& set, const TraceRun& run) {
  for (size_t i = 0; i < run.trace.size(); ++i) {
    const bool missed = run.weir_answers[i] == kNoRule;
    const bool agree =
        run.acl_rates[0].empty() || run.acl_answers[i] == (missed ? 0 : run.weir_answers[i] + 1);
    if (agree && i >= kHeadersSearchedLinearly) continue;
    const size_t right = linear_search(set.rules, run.trace[i]);
    const bool weir_is_right = right == (missed ? set.rules.size() : run.weir_answers[i]);
    if (agree && weir_is_right) continue;
    throw Error(fmt::format("{} is wrong on header {}, which {} matches first",
                            weir_is_right ? "rte_acl" : "weir", i,
                            right == set.rules.size() ? "no rule" : fmt::format("rule {}", right + 1)));
  }
}

TraceResult describe_trace(const EngineLookup& weir, const TraceRun& run) {
  TraceResult result{median(run.weir_rates), median(run.acl_rates[run.faster_acl()])};
  for (const size_t steps : weir.count_steps(run.trace)) {
    result.mean_steps += static_cast<double>(steps) / static_cast<double>(run.trace.size());
    result.most_steps = std::max(result.most_steps, steps);
  }
  if (result.most_steps > weir.bound().steps) throw Error("a lookup took more steps than its bound");
  std::vector<Header> sorted = run.trace;
  std::sort(sorted.begin(), sorted.end());
  result.distinct_headers = std::unique(sorted.begin(), sorted.end()) - sorted.begin();
  return result;
}

void measure_set(const RuleSet& set, const TrialOptions& options, TrialProgress& report) {
  const std::vector<Header> ordinary = make_trace(set.rules, kTraceHeaders, options.seed);
  const auto acls = build_acls(set, ordinary, options, report);
  EngineLookup weir(set.rules, options.ipv6);
  std::vector<TraceRun> runs = {{ordinary}, {trace_with_misses(ordinary, options.seed)}};
  if (options.aimed) {
    runs.push_back({crossed_trace(ordinary, options.seed)});
    for (std::vector<Header>& trace : aim_traces(weir, ordinary, options.seed))
      runs.push_back({std::move(trace)});
  }

  for (unsigned round = 0; round < options.rounds; ++round) {
    for (TraceRun& run : runs) {
      weir.load(run.trace);
      run.weir_rates.push_back(time_round(weir, run.weir_answers));
      for (size_t i = 0; i < acls.size(); ++i) {
        acls[i]->load(run.trace);
        run.acl_rates[i].push_back(time_round(*acls[i], run.acl_answers));
      }
    }
  }

  TrialResult& result = report.result;
  for (size_t i = 0; i < runs.size(); ++i) {
    check_answers(set, runs[i]);
    result.traces[i] = describe_trace(weir, runs[i]);
  }
  const LookupBound bound = weir.bound();
  result.tables = bound.tables;
  result.vector_bits = bound.vector_bits;
  result.bound = bound.steps;
  result.weir = {result.traces[0].weir_mpps, weir.build_seconds, weir.table_bytes};
  if (acls.empty()) return;
  const AclLookup& acl = *acls[runs[0].faster_acl()];
  result.acl = {result.traces[0].acl_mpps, acl.build_seconds, acl.table_bytes};
  set_text(result.acl_note, acl.settings + (acls.size() == 1 ? "; the others did not build" : ""));
}

[[noreturn]] void be_child(const RuleSet& set, const TrialOptions& options, const HugePages& pages,
                           TrialProgress& report) {
  try {
    ::dup2(STDERR_FILENO, STDOUT_FILENO);  // DPDK's chatter is not data
    HugePages::leave_to_parent();
    pin_to_core(1);
    if (options.with_acl) pages.start_eal();
    measure_set(set, options, report);
  } catch (const std::exception& error) {
    set_text(report.error, error.what());
  }
  std::_Exit(0);
}

}  // namespace

TrialResult run_trial(const RuleSet& set, const TrialOptions& options, const HugePages& pages) {
  void* const memory =
      ::mmap(nullptr, sizeof(TrialProgress), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw_errno("mapping memory");
  const auto unmap = [](TrialProgress* mapped) { ::munmap(mapped, sizeof(TrialProgress)); };
  const std::unique_ptr<TrialProgress, decltype(unmap)> report(new (memory) TrialProgress, unmap);

  // After a build has run out of time, try again without it.
  for (;;) {
    std::fflush(nullptr);
    const pid_t child = ::fork();
    if (child < 0) throw_errno("starting a process");
    if (child == 0) be_child(set, options, pages, *report);
    int status = 0;
    ::waitpid(child, &status, 0);
    if (report->error[0] != '\0') throw Error(fmt::format("{}: {}", set.name, report->error));
    if (status == 0) return report->result;
    if (!WIFSIGNALED(status) || WTERMSIG(status) != SIGALRM)
      throw Error(set.name + ": the trial's process died");
    set_text(report->result.acl_note, fmt::format("did not build within {} s", options.acl_build_limit));
  }
}

}  // namespace weir::bench
