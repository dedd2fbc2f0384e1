#include <fmt/core.h>
#include <pwd.h>
#include <sys/signalfd.h>

#include <csignal>

#include "command.h"
#include "console.h"
#include "weir/base/amount.h"
#include "weir/base/duration.h"
#include "weir/base/text.h"
#include "weir/modules/flowspec/receiver/receiver.h"
#include "weir/packet/address_text.h"

namespace weir::app {
namespace {

using flowspec::Endpoint;
using flowspec::Receiver;

// Calls read(text) if the option is given, and names the option in its errors.
template <class Read>
void read_flowspec_option(const Arguments& arguments, const std::string& name, Read read) {
  try {
    if (arguments.has(name)) read(arguments.get(name));
  } catch (const InputError& error) {
    throw InputError(fmt::format("weir flowspec: --{}: {}", name, error.what()));
  }
}

uint64_t parse_amount_up_to(const std::string& text, uint64_t most) {
  const std::optional<uint64_t> amount = parse_amount(text);
  if (!amount || *amount == 0 || *amount > most)
    throw InputError(fmt::format("found {}; expected a number from 1 to {}", quote_for_message(text), most));
  return *amount;
}

std::chrono::milliseconds parse_seconds_to_days(const std::string& text) {
  const std::chrono::milliseconds duration = parse_duration(text);
  if (duration < std::chrono::seconds(1) || duration > std::chrono::days(365))
    throw InputError("it takes 1s to 365d");
  return duration;
}

std::optional<uid_t> find_user_id(const std::string& name) {
  if (const passwd* const user = getpwnam(name.c_str())) return user->pw_uid;
  const std::optional<uint64_t> number = parse_number(name);
  return number && *number < UINT32_MAX ? std::optional<uid_t>(*number) : std::nullopt;
}

flowspec::Listener::Settings read_listener_settings(const Arguments& arguments) {
  flowspec::Listener::Settings settings{.users = {0, geteuid()}};
  read_flowspec_option(arguments, "peer",
                       [&](const std::string& text) { settings.peer = Endpoint::parse_address(text); });
  read_flowspec_option(arguments, "listen", [&](const std::string& text) {
    settings.local = Endpoint::parse(text);
    if (!settings.local.is_loopback() && !settings.peer)
      throw InputError("a peer can drop any traffic, so beyond loopback name it with --peer");
  });
  const std::string user = arguments.has("peer-user") ? arguments.get("peer-user") : "bird";
  if (user == "any") {
    settings.users.clear();
  } else if (const std::optional<uid_t> id = find_user_id(user)) {
    settings.users.push_back(*id);
  } else if (arguments.has("peer-user")) {
    throw InputError("weir flowspec: --peer-user: this host has no user " + quote_for_message(user));
  }
  return settings;
}

Receiver::Settings read_flowspec_settings(const Arguments& arguments) {
  if (!arguments.has("listen") || !arguments.has("stage"))
    throw InputError(
        "weir flowspec: give --listen and --stage, such as --listen 127.0.0.1:1179 --stage flowspec");
  Receiver::Settings settings{.listener = read_listener_settings(arguments)};
  flowspec::TranslationSettings& translation = settings.table.translation;
  settings.keeper.stage = arguments.get("stage");
  translation.any_destination = arguments.has("any-destination");
  const auto option = [&](const std::string& name, auto read) {
    read_flowspec_option(arguments, name, read);
  };
  using Text = const std::string&;
  option("control", [&](Text text) { settings.keeper.socket = text; });
  option("keep", [&](Text text) { settings.keeper.keep = parse_seconds_to_days(text); });
  option("settle", [&](Text text) { settings.settle = parse_duration(text); });
  option("max-routes", [&](Text text) {
    settings.table.most_routes = parse_amount_up_to(text, flowspec::kHighestMostRoutes);
  });
  option("redirect", [&](Text text) { translation.redirects = flowspec::parse_redirects(text); });
  option("sample", [&](Text text) { translation.sample_one_in = parse_amount_up_to(text, 1'000'000); });
  settings.announcer.signatures = arguments.has("announce");
  settings.session.unicast = arguments.has("blackhole-above");
  option("blackhole-above",
         [&](Text text) { settings.announcer.blackhole_bps = parse_amount_up_to(text, 10'000'000'000'000); });
  option("announce-for", [&](Text text) { settings.announcer.hold = parse_seconds_to_days(text); });
  option("router-id", [&](Text text) {
    settings.session.router_id = parse_ipv4(text).value_or(0);
    if (settings.session.router_id == 0) throw InputError("expected an IPv4 address other than 0.0.0.0");
  });
  return settings;
}

void run_flowspec(const Arguments& arguments) {
  const Receiver::Settings settings = read_flowspec_settings(arguments);
  sigset_t stopping;
  sigemptyset(&stopping);
  sigaddset(&stopping, SIGINT);
  sigaddset(&stopping, SIGTERM);
  sigprocmask(SIG_BLOCK, &stopping, nullptr);
  std::signal(SIGPIPE, SIG_IGN);
  const UniqueFd stop(signalfd(-1, &stopping, SFD_CLOEXEC));
  if (!stop) throw_errno("cannot watch for signals");
  try {
    Receiver(settings, [](std::string_view line) {
      print_note(fmt::format("weir flowspec: {}", line));
    }).run(stop.get());
  } catch (const InputError& error) {
    throw InputError(fmt::format("weir flowspec: {}", error.what()));
  }
}

}  // namespace

Command flowspec_command() {
  return {
      .name = "flowspec",
      .synopsis = "--listen ADDRESS:PORT --stage NAME [--control SOCKET] [OPTIONS]",
      .summary = "keep a stage equal to the FlowSpec routes of a local BIRD",
      .details =
          "Waits for an iBGP session, in whichever AS its peer has, and keeps the stage equal to the peer's\n"
          "FlowSpec routes. The rule file declares that stage empty. It runs until SIGINT or SIGTERM, and\n"
          "needs no privilege but the control socket. `weirctl flowspec` shows the routes.",
      .options = {{"listen", "ADDRESS:PORT", "where to wait for the peer, such as 127.0.0.1:1179"},
                  {"stage", "NAME", "the stage to fill"},
                  {"control", "SOCKET", "the daemon's socket (default /run/weir/control.sock)"},
                  {"keep", "DURATION", "how long routes outlast their session (default 5m)"},
                  {"settle", "DURATION",
                   "how long stale routes stay once a new session has sent its own (default 5s)"},
                  {"max-routes", "N", "leave out routes beyond this many (default 250k)"},
                  {"any-destination", nullptr, "take routes without a destination prefix too"},
                  {"redirect", "LIST",
                   "where route targets lead, such as 65000:1=forward:lan,65000:2=goto:scrub"},
                  {"sample", "N", "a route that samples offers one packet in this many (default 100)"},
                  {"announce", nullptr,
                   "announce the signatures that `detect` finds, as routes that discard"},
                  {"blackhole-above", "BPS",
                   "announce a target whose attack brings this much, such as 9G, as a blackhole"},
                  {"announce-for", "DURATION", "how long those routes outlast their cause (default 5m)"},
                  {"peer", "ADDRESS", "take a session only from there (default: from loopback)"},
                  {"peer-user", "NAME",
                   "who may be the peer on loopback, beside root and this user, or `any` (default bird)"},
                  {"router-id", "ADDRESS", "the BGP identifier (default 127.0.0.1)"}},
      .run = run_flowspec};
}

}  // namespace weir::app
