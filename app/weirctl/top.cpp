// top and metrics.
#include <algorithm>
#include <clocale>
#include <cstdlib>
#include <thread>

#include "commands.h"
#include "full_screen.h"
#include "weir/cli/terminal.h"
#include "weir/telemetry/overview.h"
#include "weir/telemetry/top_view.h"

namespace weirctl {
namespace {

using namespace std::chrono_literals;
namespace telemetry = weir::telemetry;

constexpr size_t kPlainTopRules = 20;

weir::Report read_top(weir::client::Client& client, size_t rules) {
  return weir::Report::from_json(
      client.command("top", {{"rules", std::to_string(std::min(rules, telemetry::kMostTopRules))}}).output);
}

std::chrono::milliseconds top_interval(const Arguments& arguments) {
  if (!arguments.has("interval")) return 1s;
  const std::chrono::milliseconds interval = arguments.duration("interval");
  if (interval < 100ms || interval > 1min) throw weir::InputError("--interval is from 100ms to 1m");
  return interval;
}

void print_one_frame(const Arguments& arguments, std::chrono::milliseconds interval) {
  constexpr telemetry::ScreenSize kNoBounds{1000, 1'000'000};
  weir::client::Client client = connect_to_read(arguments);
  const weir::Report before = read_top(client, 0);
  std::this_thread::sleep_for(interval);
  const telemetry::View view = telemetry::top_view(before, read_top(client, kPlainTopRules));
  if (arguments.has("json")) return print(telemetry::view_json(view));
  for (const std::string& line : telemetry::draw(view, kNoBounds, false)) print(line + "\n");
}

// Rides out a restart of the daemon.
class TopSession {
 public:
  explicit TopSession(const Arguments& arguments)
      : arguments_(arguments), client_(connect_to_read(arguments)), before_(read_top(*client_, 0)) {}

  void refresh() {
    try {
      if (!client_) client_ = connect_to_read(arguments_);
      weir::Report after = read_top(*client_, FullScreen::size().rows);
      if (before_) view = telemetry::top_view(*before_, after);
      if (before_) view.title += "   q quits";
      before_ = std::move(after);
    } catch (const weir::Error& error) {
      client_.reset();
      before_.reset();
      view = {"weir does not answer; trying again   q quits", {error.what()}};
    }
  }

  telemetry::View view{"measuring"};

 private:
  const Arguments& arguments_;
  std::optional<weir::client::Client> client_;
  std::optional<weir::Report> before_;
};

int run_top(const Arguments& arguments) {
  const std::chrono::milliseconds interval = top_interval(arguments);
  std::setlocale(LC_CTYPE, "");
  if (arguments.has("json") || !FullScreen::is_possible()) {
    print_one_frame(arguments, interval);
    return 0;
  }
  const char* const no_color = std::getenv("NO_COLOR");
  TopSession session(arguments);
  FullScreen screen;
  for (auto next = std::chrono::steady_clock::now() + std::min(interval, 250ms);;) {
    FullScreen::show(
        telemetry::draw(session.view, FullScreen::size(), no_color == nullptr || *no_color == '\0'));
    const FullScreen::Event event = screen.wait_until(next);
    if (event == FullScreen::Event::Quit) return 0;
    if (event != FullScreen::Event::TimeUp) continue;
    session.refresh();
    next = std::chrono::steady_clock::now() + interval;
  }
}

int print_metrics(const Arguments& arguments) {
  const uint64_t rules = arguments.has("rules") ? arguments.number("rules", 0, telemetry::kMostExportedRules)
                                                : telemetry::kUsualExportedRules;
  print_answer(connect_to_read(arguments).command("metrics", {{"rules", std::to_string(rules)}}));
  return 0;
}

}  // namespace

std::vector<Command> top_commands() {
  return {
      {.name = "top",
       .help = "Watch the rates by verdict, port, queue and rule, the losses and the workers' load.\n"
               "q quits. If the output is not a terminal, it prints one frame. For addresses, see `talkers`.",
       .options = {kJsonOption, {"interval", "DURATION", "between frames (default 1s)"}},
       .run = run_top},
      {.name = "metrics",
       .help = "Print the metrics in Prometheus's text format.",
       .options = {{"rules", "N", "give series to this many of the busiest rules (default 100)"}},
       .run = print_metrics},
  };
}

}  // namespace weirctl
