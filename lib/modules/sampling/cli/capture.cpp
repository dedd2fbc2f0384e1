// capture and talkers.
#include <fmt/core.h>

#include <csignal>
#include <thread>

#include "weir/base/amount.h"
#include "weir/base/text.h"
#include "weir/cli/daemon.h"
#include "weir/cli/terminal.h"
#include "weir/modules/sampling/cli/capture_file.h"
#include "weir/modules/sampling/sample.h"
#include "weir/telemetry/report.h"

namespace weirctl {
namespace {

using Clock = std::chrono::steady_clock;

constexpr Option kRuleOption{"rule", "NAME", "only packets that matched this rule"};
constexpr Option kStageOption{"stage", "NAME", "only packets that matched a rule of this stage"};
constexpr Option kVerdictOption{"verdict", "LIST", "only these of drop, pass, tx, forward, aborted and sent"};

volatile std::sig_atomic_t interrupted = 0;

// Without SA_RESTART, so that a signal also ends a wait for a stuck reader.
void catch_interrupts() {
  struct sigaction action {};
  action.sa_handler = [](int /*signal*/) { interrupted = 1; };
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) sigaction(signal, &action, nullptr);
  action.sa_handler = SIG_IGN;
  for (const int signal : {SIGPIPE, SIGXFSZ}) sigaction(signal, &action, nullptr);
}

// Sends a command with the options that choose packets, and `more`.
weir::client::Answer start_listening(weir::client::Client& client, std::string_view command,
                                     const Arguments& arguments, weir::client::Client::Arguments more) {
  std::string filter;
  for (const std::string& word : arguments.words) filter.append(filter.empty() ? "" : " ").append(word);
  more.emplace_back("filter", filter);
  for (const std::string_view name : {"rule", "stage", "verdict"}) {
    const auto given = arguments.options.find(name);
    if (given == arguments.options.end()) continue;
    if (given->second.empty()) throw weir::InputError(fmt::format("--{} is empty", name));
    more.emplace_back(name, given->second);
  }
  return client.command(command, more);
}

CaptureFile::Limits capture_limits(const Arguments& arguments, bool to_file) {
  constexpr uint64_t kUsualFileBytes = 100'000'000;
  CaptureFile::Limits limits;
  if (to_file) limits.bytes = kUsualFileBytes;
  if (arguments.has("count")) limits.packets = arguments.number("count", 1, UINT64_MAX);
  if (arguments.has("max-size")) {
    const std::string size = arguments.text("max-size");
    limits.bytes = weir::parse_amount(size).value_or(0);
    if (limits.bytes == 0 || limits.bytes > INT64_MAX) {
      throw weir::InputError(
          fmt::format("--max-size is {}; expected a whole number from 1 to {}, which may end in k, M or G",
                      weir::quote_for_message(size), INT64_MAX));
    }
  }
  return limits;
}

int report_capture(const CaptureFile& file, const std::string& totals) {
  const uint64_t lost =
      static_cast<uint64_t>(weir::Report::from_json(totals).number("lost")) + file.unwritten();
  if (file.end() == CaptureFile::End::Size) remark("weirctl: the capture has reached --max-size");
  if (file.end() == CaptureFile::End::Failure) remark("weirctl: " + file.failure());
  remark(fmt::format("{} packets captured, {} samples lost", file.packets(), lost));
  return file.end() == CaptureFile::End::Failure ? 1 : 0;
}

int capture_packets(const Arguments& arguments) {
  const std::string path = arguments.has("write") ? arguments.text("write") : "-";
  if (path == "-" && isatty(STDOUT_FILENO) != 0) {
    throw weir::InputError(
        "a capture is not text; give --write FILE, or pipe it, as in `weirctl capture | tcpdump -nr -`");
  }
  const CaptureFile::Limits limits = capture_limits(arguments, path != "-");
  const std::chrono::milliseconds duration = arguments.duration("for");
  const std::string one_in = std::to_string(arguments.number("one-in", 1, weir::kMaxSampleRate));
  const std::string snap_length = std::to_string(arguments.number("snap-length", 14, UINT16_MAX));

  weir::client::Client client = connect_to_read(arguments);
  const weir::client::Answer started = start_listening(
      client, "capture_start", arguments,
      {{"one_in", one_in}, {"snap_length", snap_length}, {"sampled", arguments.has("sampled") ? "1" : "0"}});
  for (const std::string& note : started.notes) remark(note);
  catch_interrupts();
  CaptureFile file(path, limits, started.output);

  const Clock::time_point end = arguments.has("for") ? Clock::now() + duration : Clock::time_point::max();
  while (interrupted == 0 && file.end() == CaptureFile::End::NotYet && Clock::now() < end) {
    const std::string blocks = client.command("capture_read").output;
    file.write(blocks);
    file.wait(blocks.empty() ? 20 : 2);
  }
  const std::string totals = client.command("capture_stop").output;
  file.write(client.command("capture_read").output);
  return report_capture(file, totals);
}

int show_talkers(const Arguments& arguments) {
  const std::string rows = std::to_string(arguments.number("rows", 1, 1000));
  const std::string by = arguments.text("by");
  const Clock::duration duration = arguments.has("for") ? arguments.duration("for") : std::chrono::seconds(1);
  weir::client::Client client = connect_to_read(arguments);
  start_listening(client, "talkers_start", arguments, {{"by", by}});
  catch_interrupts();
  for (const Clock::time_point end = Clock::now() + duration; interrupted == 0 && Clock::now() < end;)
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  print_answer(client.command("talkers_read", {{"format", format_wanted(arguments)}, {"rows", rows}}));
  return 0;
}

}  // namespace

std::vector<Command> capture_commands() {
  return {
      {.name = "capture",
       .usage = "[FILTER]",
       .help =
           "Write packets as pcapng, each with its rule and verdict.\n"
           "FILTER is in tcpdump's syntax. If nothing is chosen, it takes what the rules' sample actions\n"
           "pick, or every packet if there are none. For example:\n\n"
           "  weirctl capture --verdict drop --one-in 1000 --write drops.pcapng\n"
           "  weirctl capture --rule ntp 'src net 192.0.2.0/24' | tcpdump -nr -",
       .most_words = SIZE_MAX,
       .options = {kRuleOption,
                   kStageOption,
                   kVerdictOption,
                   {"one-in", "N", "one in N of the chosen packets, at random (default 1)"},
                   {"sampled", "", "only what sample actions pick, at their rates"},
                   {"write", "FILE", "write here instead of to stdout"},
                   {"max-size", "BYTES", "stop at this size, such as 10M (default 100M with --write)"},
                   {"count", "N", "stop after N packets"},
                   {"for", "DURATION", "stop after this long"},
                   {"snap-length", "BYTES", "keep only the start of each packet"}},
       .run = capture_packets},
      {.name = "talkers",
       .usage = "[FILTER]",
       .help = "Show the heaviest addresses, prefixes, ports, TCP flags, TTLs and sizes.\n"
               "It samples the traffic for a second. FILTER is in tcpdump's syntax. For example:\n\n"
               "  weirctl talkers --verdict pass,sent 'dst host 203.0.113.10'",
       .most_words = SIZE_MAX,
       .options = {kRuleOption,
                   kStageOption,
                   kVerdictOption,
                   {"for", "DURATION", "sample for this long (default 1s)"},
                   {"by", "WEIGHT", "rank by packets or bytes (default packets)"},
                   {"rows", "N", "how many of each to show (default 5)"},
                   kJsonOption},
       .run = show_talkers},
  };
}

}  // namespace weirctl
