// weir-fuzz --target=NAME [--cpu-seconds=N] [libFuzzer's arguments]; scripts/fuzz.sh runs it.
#include <fmt/core.h>

#include <csignal>
#include <ctime>
#include <fstream>
#include <map>
#include <span>

#include "tests/fuzz/target.h"
#include "tests/support/paths.h"
#include "weir/base/text.h"

namespace weir::fuzz {
namespace {

Target chosen_target;

// libFuzzer leaves alone the arguments that start with two dashes.
std::string_view option_value(std::span<char*> arguments, std::string_view option) {
  for (const std::string_view argument : arguments) {
    if (argument.starts_with(option)) return argument.substr(option.size());
  }
  return {};
}

// libFuzzer's own limit is in wall time, which says little on a busy machine. It ends cleanly on SIGUSR1.
void stop_after_cpu_time(time_t seconds) {
  sigevent event{};
  event.sigev_notify = SIGEV_SIGNAL;
  event.sigev_signo = SIGUSR1;
  timer_t timer{};
  const itimerspec once{.it_value = {.tv_sec = seconds}};
  if (timer_create(CLOCK_PROCESS_CPUTIME_ID, &event, &timer) != 0 ||
      timer_settime(timer, 0, &once, nullptr) != 0) {
    throw_errno("cannot limit the CPU time");
  }
}

void start_target(std::span<char*> arguments) {
  const std::map<std::string_view, decltype(&packet_target)> targets = {
      {"classbench", classbench_target},  //
      {"flowspec", flowspec_target},      //
      {"list", list_target},              //
      {"ovs", ovs_target},                //
      {"packet", packet_target},          //
      {"protocol", protocol_target},      //
      {"rules", rules_target},            //
      {"state", state_target},            //
      {"tc", tc_target},                  //
  };
  const std::string_view name = option_value(arguments, "--target=");
  if (!targets.contains(name)) {
    for (const auto& [known, make] : targets) fmt::print("{}\n", known);
    std::exit(name.empty() ? 0 : 2);
  }
  const std::filesystem::path scratch = test::build_path("fuzz") / name;
  std::filesystem::create_directories(scratch / "corpus");
  chosen_target = targets.at(name)(scratch);
  for (size_t i = 0; i < chosen_target.seeds.size(); ++i)
    write_file(scratch / "corpus" / fmt::format("seed-{}", i), chosen_target.seeds[i]);
  confine_to(scratch);
  if (const auto seconds = parse_number(option_value(arguments, "--cpu-seconds=")))
    stop_after_cpu_time(static_cast<time_t>(*seconds));
}

}  // namespace

const std::filesystem::path& write_file(const std::filesystem::path& file, ByteView content) {
  // Some file systems flush a file that is cut short and written again.
  std::filesystem::remove(file);
  std::ofstream out(file, std::ios::binary);
  if (!(out << content << std::flush)) throw_errno("cannot write " + file.string());
  return file;
}

Config load_own_output(const std::string& yaml, const std::filesystem::path& scratch) {
  try {
    return parse_config(yaml, scratch / "output.yaml");
  } catch (const InputError& error) {
    throw Error(fmt::format("weir refuses its own output: {}\n{}", error.what(), yaml));
  }
}

}  // namespace weir::fuzz

extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  weir::fuzz::start_target({*argv, static_cast<size_t>(*argc)});
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  weir::fuzz::chosen_target.run({reinterpret_cast<const char*>(data), size});
  return 0;
}
