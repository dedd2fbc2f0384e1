#include "weir/netdev/doctor/trial.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/wait.h>

#include <cstdio>
#include <cstdlib>

#include "weir/base/error.h"
#include "weir/netdev/host_tap.h"
#include "weir/pmd_afxdp/ports.h"
#include "weir/xdp/xdp_program.h"

namespace weir::doctor {
namespace {

constexpr int kTrialHasNoPlace = 3;
constexpr unsigned kLongestTrialSeconds = 120;
constexpr size_t kLongestTrialReport = 600;

unsigned load_program() {
  const std::vector<std::string> ports = {"trial"};
  const HostFilter host({}, ports);
  const PlanMaps drops(ports, {QueueSet()});
  TcTracker().start(1);
  return XdpProgram(host, drops, {.in_bond = 1, .leaves_checksums = 1}).verified_instructions();
}

// The new /sys hides the pins of other weirs, and the new /run takes all that weir and DPDK write.
bool leave_the_host() {
  return unshare(CLONE_NEWNET | CLONE_NEWNS) == 0 &&
         mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0 &&
         mount("sysfs", "/sys", "sysfs", 0, nullptr) == 0 &&
         mount("tmpfs", "/run", "tmpfs", 0, nullptr) == 0 && unsetenv("WEIR_RUN_DIR") == 0 &&
         unsetenv("RUNTIME_DIRECTORY") == 0;
}

void start_and_stop() {
  std::string name = "trial";
  const UniqueFd card = open_tap(name, 0);
  const PortSpec spec{.name = name, .iface = name};
  const Warn ignore = [](const std::string&) {};
  Ports ports(check_ports({&spec, 1}, ignore), {},
              {fmt::format("--lcores=0@{}", sched_getcpu()), "--no-huge", "--no-telemetry"}, "trial", ignore);
  ports.run([](unsigned, WorkerQueues&) {}, [] {}, [](const std::string&) {});
}

[[noreturn]] void be_the_trial(int report) {
  dup2(report, STDERR_FILENO);
  dup2(report, STDOUT_FILENO);
  alarm(kLongestTrialSeconds);
  if (!leave_the_host()) std::_Exit(kTrialHasNoPlace);
  try {
    start_and_stop();
  } catch (const std::exception& error) {
    std::fputs(error.what(), stderr);
    std::_Exit(1);
  }
  std::_Exit(0);
}

// A process can start the EAL only once, and a broken installation may end it.
void try_in_child(Trial& trial) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) throw_errno("cannot make a pipe");
  const UniqueFd from_child(ends[0]);
  UniqueFd to_parent(ends[1]);
  const pid_t child = fork();
  if (child < 0) throw_errno("cannot fork");
  if (child == 0) be_the_trial(to_parent.get());
  to_parent = UniqueFd();
  std::string said;
  char part[256];
  for (ssize_t size = 0; (size = read(from_child.get(), part, sizeof part)) > 0;) said.append(part, size);
  int status = 0;
  waitpid(child, &status, 0);
  trial.started = status == 0;
  if (trial.started || (WIFEXITED(status) && WEXITSTATUS(status) == kTrialHasNoPlace)) return;
  trial.failure = said.substr(said.size() - std::min(said.size(), kLongestTrialReport));
  if (WIFSIGNALED(status)) trial.failure += fmt::format("it ended by signal {}", WTERMSIG(status));
}

}  // namespace

Trial run_trial() {
  Trial trial;
  try {
    trial.verified_instructions = load_program();
    try_in_child(trial);
  } catch (const Error& error) {
    trial.failure = error.what();
  }
  return trial;
}

}  // namespace weir::doctor
