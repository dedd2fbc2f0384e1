#include "weir/pmd_afxdp/eal.h"

#include <fmt/core.h>
#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_launch.h>
#include <rte_lcore.h>
#include <rte_log.h>

#include <algorithm>
#include <cstdio>
#include <exception>
#include <memory>
#include <thread>

#include "weir/base/error.h"

namespace weir {
namespace {

[[noreturn]] void explain_eal_failure(int cause) {
  if (cause == EINVAL) {
    throw InputError(
        "DPDK's EAL refused the arguments before `--`; its reason is above. A usual start is "
        "`weir -l 0,1 -- --config FILE`");
  }
  throw Error(
      "DPDK's EAL did not start; its reason is above. If it lacks huge pages, add `--no-huge`; "
      "if another DPDK program is running, add `--file-prefix NAME`");
}

// After any mistake the EAL prints pages of usage to standard output, which would bury its reason.
int init_eal_without_usage(int count, char** words) {
  const auto asks_for_help = [](std::string_view word) { return word == "-h" || word == "--help"; };
  const std::unique_ptr<FILE, int (*)(FILE*)> nowhere(std::fopen("/dev/null", "we"), fclose);
  FILE* const real = stdout;
  if (nowhere && std::none_of(words, words + count, asks_for_help)) stdout = nowhere.get();
  const int taken = rte_eal_init(count, words);
  stdout = real;
  return taken;
}

struct Launch {
  const std::function<void(unsigned)>* work;
  unsigned index;
};

int run_launch(void* argument) {
  const auto& launch = *static_cast<const Launch*>(argument);
  (*launch.work)(launch.index);
  return 0;
}

}  // namespace

Eal::Eal(std::vector<std::string> arguments) : arguments_(std::move(arguments)) {
  sched_getaffinity(0, sizeof allowed_cpus_, &allowed_cpus_);
  arguments_.insert(arguments_.begin(), "weir");
  std::vector<char*> words;
  words.reserve(arguments_.size() + 1);
  for (std::string& word : arguments_) words.push_back(word.data());
  words.push_back(nullptr);
  rte_openlog_stream(stderr);
  const int count = static_cast<int>(arguments_.size());
  const int taken = init_eal_without_usage(count, words.data());
  if (taken < 0) explain_eal_failure(rte_errno);
  if (taken + 1 < count) {
    rte_eal_cleanup();
    throw InputError(
        fmt::format("'{}' is not an EAL argument; weir's own options go after `--`", words[taken + 1]));
  }
}

Eal::~Eal() {
  if (cleanup_) rte_eal_cleanup();
  sched_setaffinity(0, sizeof allowed_cpus_, &allowed_cpus_);  // for a weir that this process executes
}

std::vector<Lcore> Eal::worker_lcores() {
  std::vector<Lcore> lcores;
  const int skip_main = rte_lcore_count() > 1 ? 1 : 0;
  for (unsigned id = rte_get_next_lcore(-1, skip_main, 0); id < RTE_MAX_LCORE;
       id = rte_get_next_lcore(id, skip_main, 0)) {
    lcores.push_back({id, static_cast<int>(rte_lcore_to_socket_id(id))});
  }
  return lcores;
}

// A new thread inherits the main lcore's CPU, where it would compete with a worker that never sleeps.
void Eal::leave_worker_cpus() const {
  cpu_set_t spare = allowed_cpus_;
  const rte_cpuset_t taken = rte_lcore_cpuset(rte_get_main_lcore());
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &taken)) CPU_CLR(cpu, &spare);
  }
  if (CPU_COUNT(&spare) > 0) sched_setaffinity(0, sizeof spare, &spare);
}

void Eal::run(std::span<const unsigned> lcores, const std::function<void(unsigned)>& work,
              const std::function<void()>& control, const std::function<void()>& stop) {
  std::exception_ptr failure;
  const auto control_then_stop = [&](const std::function<void()>& prepare) {
    try {
      prepare();
      control();
    } catch (...) {
      failure = std::current_exception();
    }
    stop();
  };

  if (lcores.front() == rte_get_main_lcore()) {
    const std::jthread thread(control_then_stop, [this] { leave_worker_cpus(); });
    work(0);
  } else {
    std::vector<Launch> launches(lcores.size());
    control_then_stop([&] {
      for (unsigned i = 0; i < lcores.size(); ++i) {
        launches[i] = {&work, i};
        if (rte_eal_remote_launch(run_launch, &launches[i], lcores[i]) == 0) continue;
        throw Error(fmt::format("cannot start a worker on lcore {}", lcores[i]));
      }
    });
    rte_eal_mp_wait_lcore();
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace weir
