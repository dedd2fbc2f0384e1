#include "tests/live/rig/daemon.h"

#include <sched.h>
#include <simdjson.h>

#include "tests/support/paths.h"

namespace weir::test {
namespace {

// Every lcore may run on every CPU that the test may, so any number of them fit any machine.
std::string floating_lcores(unsigned count) {
  cpu_set_t allowed;
  sched_getaffinity(0, sizeof allowed, &allowed);
  std::string cpus;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &allowed)) cpus += (cpus.empty() ? "" : ",") + std::to_string(cpu);
  }
  return "--lcores=(0-" + std::to_string(count - 1) + ")@(" + cpus + ")";
}

// Valid until the next call.
simdjson::dom::element json_at(const std::string& text, const std::string& place) {
  static thread_local simdjson::dom::parser parser;
  simdjson::dom::element found;
  if (parser.parse(text).at_pointer(place).get(found) != simdjson::SUCCESS)
    throw Error("no " + place + " in " + text);
  return found;
}

}  // namespace

uint64_t Json::number(const std::string& place) const { return json_at(text_, place).get_uint64(); }
std::string Json::string(const std::string& place) const { return json_at(text_, place).get_c_str().value(); }
size_t Json::size(const std::string& place) const { return json_at(text_, place).get_array().size(); }
bool Json::flag(const std::string& place) const { return json_at(text_, place).get_bool(); }

std::string Json::rule(const std::string& name) const {
  for (size_t i = 0;; ++i) {
    std::string place = "/rules/" + std::to_string(i);
    if (string(place + "/name") == name) return place;
  }
}

Daemon::Daemon(const Namespace& where, const std::string& rules, const DaemonOptions& options)
    : spin_(options.spin),
      control_(options.control.empty() ? files_.path("control") : options.control),
      process_(where, command(rules, options)) {}

std::vector<std::string> Daemon::command(const std::string& rules, const DaemonOptions& options) const {
  std::vector<std::string> words = options.wrapper;
  // DPDK keeps its lock and sockets in RUNTIME_DIRECTORY.
  words.insert(words.end(), {"env", "RUNTIME_DIRECTORY=" + files_.path(""), options.program,
                             floating_lcores(options.lcores), "--no-huge", "--no-pci"});
  words.insert(words.end(), options.eal.begin(), options.eal.end());
  words.insert(words.end(), {"--", "--config", write_rules(rules), "--control", control_});
  words.insert(words.end(), options.own.begin(), options.own.end());
  return words;
}

std::string Daemon::write_rules(const std::string& rules) const {
  const bool add_idle =
      !spin_ && rules.starts_with("version: 1\n") && rules.find("\nidle:") == std::string::npos;
  std::filesystem::rename(files_.write("next.yaml", add_idle ? rules + "\nidle: sleep\n" : rules),
                          files_.path("rules.yaml"));
  return files_.path("rules.yaml");
}

void Daemon::wait_until_ready() {
  const bool settled = eventually([this] {
    try {
      client_.emplace(control_, kLongWait).command("status");
      return true;
    } catch (const Error&) {
      client_.reset();
      return !process_.running();
    }
  });
  if (!settled || !client_) throw Error("weir did not start: " + process_.err());
}

void Daemon::wait_for_early_drop() {
  if (!eventually([this] { return stats().flag("/xdp/settled"); })) throw Error("early drop does not settle");
}

std::vector<int> Daemon::worker_threads() const {
  std::vector<int> threads;
  for (const auto& task :
       std::filesystem::directory_iterator("/proc/" + std::to_string(process_.pid()) + "/task")) {
    if (read_file(task.path() / "comm").find("worker") != std::string::npos)
      threads.push_back(std::stoi(task.path().filename()));
  }
  return threads;
}

Outcome Daemon::stop(int signal) {
  process_.signal(signal);
  return process_.wait();
}

Outcome Daemon::weirctl(std::vector<std::string> arguments) const {
  return run(weirctl_words(std::move(arguments)));
}

std::vector<std::string> Daemon::weirctl_words(std::vector<std::string> arguments) const {
  arguments.insert(arguments.begin(), {build_path("bin/weirctl"), "--control", control_});
  return arguments;
}

}  // namespace weir::test
