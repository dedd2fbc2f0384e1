// service: the load balancer's services and their backends.
#include <fmt/core.h>

#include <algorithm>
#include <thread>

#include "weir/base/error.h"
#include "weir/base/text.h"
#include "weir/cli/daemon.h"
#include "weir/cli/terminal.h"

namespace weirctl {
namespace {

struct ServiceVerb {
  std::string_view name;
  std::string_view usage;
  std::vector<std::string_view> keys;  // of the words that follow
  std::vector<std::string_view> options;
};

const ServiceVerb& service_verb(const Arguments& arguments) {
  static const ServiceVerb verbs[] = {
      {"list", "[SERVICE]", {"service"}, {}},
      {"which", "SERVICE tcp|udp CLIENT:PORT VIP:PORT", {"service", "protocol", "from", "to"}, {}},
      {"flows", "SERVICE BACKEND", {"service", "backend"}, {}},
      {"add", "SERVICE BACKEND", {"service", "backend"}, {"weight", "mac"}},
      {"remove", "SERVICE BACKEND", {"service", "backend"}, {}},
      {"weight", "SERVICE BACKEND WEIGHT", {"service", "backend", "weight"}, {}},
      {"drain", "SERVICE BACKEND", {"service", "backend"}, {"wait", "for"}},
      {"undrain", "SERVICE BACKEND", {"service", "backend"}, {}},
      {"reset", "SERVICE", {"service"}, {}},
      {"withdraw", "no more words", {}, {}},
      {"announce", "no more words", {}, {}}};
  if (arguments.words.empty()) return verbs[0];
  const std::string& word = arguments.words[0];
  std::vector<std::string_view> names;
  for (const ServiceVerb& verb : verbs) {
    names.push_back(verb.name);
    if (verb.name != word) continue;
    const size_t given = arguments.words.size() - 1;
    if (given == verb.keys.size() || (word == "list" && given == 0)) return verb;
    throw weir::InputError(fmt::format("service {} takes {}", word, verb.usage));
  }
  throw weir::InputError("service cannot " + weir::quote_for_message(word) + weir::suggest(word, names));
}

void wait_until_drained(const Arguments& arguments, std::chrono::milliseconds patience) {
  const auto began = std::chrono::steady_clock::now();
  weir::client::Client client = connect_to_read(arguments);
  for (bool first = true;; first = false) {
    std::string flows =
        client
            .command("service",
                     {{"op", "flows"}, {"service", arguments.words[1]}, {"backend", arguments.words[2]}})
            .output;
    flows.resize(flows.find_first_not_of("0123456789"));
    if (flows == "0") return;
    if (patience.count() != 0 && std::chrono::steady_clock::now() - began >= patience)
      throw weir::Error(fmt::format("the backend is still draining; flows left: {}", flows));
    if (first) remark("draining; flows left: " + flows);
    std::this_thread::sleep_for(std::chrono::milliseconds(250));
  }
}

int use_service(const Arguments& arguments) {
  const ServiceVerb& verb = service_verb(arguments);
  for (const std::string_view option : {"weight", "mac", "wait", "for"}) {
    if (arguments.has(option) && std::ranges::find(verb.options, option) == verb.options.end())
      throw weir::InputError(fmt::format("service {} takes no --{}", verb.name, option));
  }
  for (const std::string_view option : {"weight", "mac"}) {
    if (arguments.has(option) && arguments.text(option).empty())
      throw weir::InputError(fmt::format("--{} has no value", option));
  }
  if (arguments.has("for") && !arguments.has("wait")) throw weir::InputError("--for needs --wait");
  const std::chrono::milliseconds patience = arguments.duration("for");
  const std::string weight = arguments.text("weight");
  const std::string mac = arguments.text("mac");
  weir::client::Client::Arguments sent = {{"op", verb.name}, {"format", format_wanted(arguments)}};
  for (size_t i = 1; i < arguments.words.size(); ++i) sent.emplace_back(verb.keys[i - 1], arguments.words[i]);
  if (!weight.empty()) sent.emplace_back("weight", weight);
  if (!mac.empty()) sent.emplace_back("mac", mac);
  const bool reads = verb.name == "list" || verb.name == "which" || verb.name == "flows";
  print_answer((reads ? connect_to_read(arguments) : connect_to_change(arguments)).command("service", sent));
  if (arguments.has("wait")) wait_until_drained(arguments, patience);
  return 0;
}

}  // namespace

std::vector<Command> service_commands() {
  return {{.name = "service",
           .usage = "[list|which|flows|add|remove|weight|drain|undrain|reset|withdraw|announce ...]",
           .help = "Show or change the load balancer's services.\nFor example:\n\n"
                   "  weirctl service list web                    backends, counters and the fingerprint\n"
                   "  weirctl service which web tcp 192.0.2.1:40000 203.0.113.10:443\n"
                   "  weirctl service flows web 198.51.100.1\n"
                   "  weirctl service add web 198.51.100.3 --weight 2\n"
                   "  weirctl service weight web 198.51.100.3 5\n"
                   "  weirctl service drain web 198.51.100.1 --wait\n"
                   "  weirctl service undrain web 198.51.100.1\n"
                   "  weirctl service remove web 198.51.100.3\n"
                   "  weirctl service reset web                   back to what the rule file says\n"
                   "  weirctl service withdraw                    stop drawing traffic to this machine\n"
                   "  weirctl service announce",
           .most_words = 5,
           .options = {{"weight", "N", "for add; 1 if left out"},
                       {"mac", "ADDRESS", "for add, where the backend's frames go"},
                       {"wait", "", "for drain, return once the backend has no flows"},
                       {"for", "DURATION", "with --wait, give up after this long, and exit 1"},
                       kJsonOption},
           .run = use_service}};
}

}  // namespace weirctl
