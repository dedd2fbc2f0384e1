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
constexpr double kLargeTriesSlowdown = 10;
constexpr double kRoundSeconds = 0.04;

// What the child leaves for its parent.
struct TrialProgress {
  TrialResult result;
  unsigned builds_done = 0;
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

std::unique_ptr<AclLookup> fastest_acl(const RuleSet& set, std::span<const Header> trace,
                                       const TrialOptions& options, unsigned builds, TrialProgress& report) {
  std::vector<std::unique_ptr<AclLookup>> built;
  for (const auto tries : {AclLookup::Tries::Small, AclLookup::Tries::Large}) {
    if (report.builds_done == builds) break;
    // Large tries take many times as long to build as small ones, so after a slow build they have no chance.
    if (!built.empty() && built[0]->build_seconds * kLargeTriesSlowdown > options.acl_build_limit) break;
    ::alarm(options.acl_build_limit);
    try {
      built.push_back(std::make_unique<AclLookup>(set.rules, trace, options.ipv6, tries));
    } catch (const Error& error) {
      set_text(report.result.acl_note, error.what());
    }
    ::alarm(0);
    ++report.builds_done;
  }
  std::vector<uint32_t> answers(trace.size() / 4);
  std::unique_ptr<AclLookup> fastest;
  double least = 0;
  for (auto& acl : built) {
    const double seconds = acl->choose_fastest(answers);
    if (fastest && seconds >= least) continue;
    least = seconds;
    fastest = std::move(acl);
  }
  return fastest;
}

struct TraceRun {
  std::vector<Header> trace;
  std::vector<uint32_t> weir_answers = std::vector<uint32_t>(trace.size());
  std::vector<uint32_t> acl_answers = std::vector<uint32_t>(trace.size());
  std::vector<double> weir_rates;
  std::vector<double> acl_rates;
};

void check_answers(const RuleSet& set, const TraceRun& run) {
  for (size_t i = 0; i < run.trace.size(); ++i) {
    const bool missed = run.weir_answers[i] == kNoRule;
    const bool agree = run.acl_rates.empty() || run.acl_answers[i] == (missed ? 0 : run.weir_answers[i] + 1);
    if (agree && i >= kHeadersSearchedLinearly) continue;
    const size_t right = linear_search(set.rules, run.trace[i]);
    const bool weir_is_right = right == (missed ? set.rules.size() : run.weir_answers[i]);
    if (agree && weir_is_right) continue;
    throw Error(fmt::format("{} is wrong on header {}, which {} matches first",
                            weir_is_right ? "rte_acl" : "weir", i,
                            right == set.rules.size() ? "no rule" : fmt::format("rule {}", right + 1)));
  }
}

TraceResult describe_trace(const engine::View& view, const TraceRun& run, bool ipv6) {
  TraceResult result{median(run.weir_rates), median(run.acl_rates)};
  for (size_t i = 0; i < run.trace.size(); ++i) {
    const LookupPath path = follow_path(view, run.trace[i], ipv6);
    if (path.winner != run.weir_answers[i])
      throw Error("the search does not read the tables as the engine does");
    result.mean_leaves += path.leaves / static_cast<double>(run.trace.size());
    result.most_leaves = std::max(result.most_leaves, path.leaves);
  }
  std::vector<Header> sorted = run.trace;
  std::sort(sorted.begin(), sorted.end());
  result.distinct_headers = std::unique(sorted.begin(), sorted.end()) - sorted.begin();
  return result;
}

void measure_set(const RuleSet& set, const TrialOptions& options, unsigned acl_builds,
                 TrialProgress& report) {
  std::vector<TraceRun> runs = {{make_trace(set.rules, kTraceHeaders, options.seed)}};
  EngineLookup weir(set.rules, runs[0].trace, options.ipv6);
  const std::unique_ptr<AclLookup> acl = fastest_acl(set, runs[0].trace, options, acl_builds, report);
  if (options.aimed) {
    for (std::vector<Header>& trace : aim_traces(weir.view(), runs[0].trace, options.ipv6, options.seed))
      runs.push_back({std::move(trace)});
  }

  for (unsigned round = 0; round < options.rounds; ++round) {
    for (TraceRun& run : runs) {
      weir.load(run.trace);
      run.weir_rates.push_back(time_round(weir, run.weir_answers));
      if (!acl) continue;
      acl->load(run.trace);
      run.acl_rates.push_back(time_round(*acl, run.acl_answers));
    }
  }

  for (size_t i = 0; i < runs.size(); ++i) {
    check_answers(set, runs[i]);
    if (options.aimed) report.result.traces[i] = describe_trace(weir.view(), runs[i], options.ipv6);
  }
  report.result.tables = weir.view().tables.size();
  report.result.weir = {median(runs[0].weir_rates), weir.build_seconds, weir.table_bytes};
  if (!acl) return;
  report.result.acl = {median(runs[0].acl_rates), acl->build_seconds, acl->table_bytes};
  set_text(report.result.acl_note, acl->settings);
}

[[noreturn]] void be_child(const RuleSet& set, const TrialOptions& options, const HugePages& pages,
                           unsigned acl_builds, TrialProgress& report) {
  try {
    ::dup2(STDERR_FILENO, STDOUT_FILENO);  // DPDK's chatter is not data
    HugePages::leave_to_parent();
    pin_to_core(1);
    if (acl_builds != 0) pages.start_eal();
    measure_set(set, options, acl_builds, report);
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

  // After a build has run out of time, try again with only those before it.
  for (unsigned builds = options.with_acl ? 2 : 0;; builds = std::exchange(report->builds_done, 0)) {
    std::fflush(nullptr);
    const pid_t child = ::fork();
    if (child < 0) throw_errno("starting a process");
    if (child == 0) be_child(set, options, pages, builds, *report);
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
