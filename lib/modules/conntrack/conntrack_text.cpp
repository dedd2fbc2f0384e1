#include "weir/modules/conntrack/conntrack_text.h"

#include <fmt/core.h>

#include "weir/base/duration.h"
#include "weir/base/text.h"
#include "weir/config/port_text.h"
#include "weir/config/section.h"
#include "weir/pipeline/argument.h"

namespace weir {
namespace {

uint32_t parse_timeout_seconds(const Node& node) {
  const std::string_view text = node.text();
  std::chrono::milliseconds time{};
  try {
    time = parse_duration(text);
  } catch (const InputError& error) {
    node.fail(error.what());
  }
  if (time.count() % 1000 != 0 || time > conntrack::kLongestTimeout) {
    node.fail(fmt::format("the time-out is {}; expected whole seconds, from 1s to {}",
                          quote_for_message(text), print_duration(conntrack::kLongestTimeout)));
  }
  return static_cast<uint32_t>(time.count() / 1000);
}

bool parse_explicit_commit(const Node& node) {
  constexpr std::string_view kModes[] = {"auto", "explicit"};
  if (equals_ignoring_case(node.text(), kModes[0])) return false;
  if (equals_ignoring_case(node.text(), kModes[1])) return true;
  node.fail("unknown way to commit " + quote_for_message(node.text()) + suggest(node.text(), kModes));
}

}  // namespace

conntrack::Settings parse_conntrack(const Node& node) {
  using conntrack::kTimeoutNames;
  const Section section(node, "conntrack",
                        {"size", "budget", "host_size", "timeouts", "commit", "tcp_pickup"});
  conntrack::Settings settings;
  if (const Node* size = section.find("size"))
    settings.size = static_cast<uint32_t>(parse_action_amount(*size, "size", 1, conntrack::kMostConnections));
  const Node* const budget = section.find("budget");
  settings.budget = budget != nullptr ? static_cast<uint32_t>(parse_action_amount(
                                            *budget, "the budget, a part of `size`,", 1, settings.size))
                                      : conntrack::usual_budget(settings.size);
  if (const Node* size = section.find("host_size")) {
    settings.host_size =
        static_cast<uint32_t>(parse_action_amount(*size, "host_size", 1, conntrack::kMostConnections));
  }
  if (const Node* timeouts = section.find("timeouts")) {
    std::vector<std::string_view> keys(std::begin(kTimeoutNames), std::end(kTimeoutNames));
    keys.emplace_back("udp_query");
    require_action_keys(*timeouts, "timeouts", keys);
    if (const Node* time = timeouts->find("udp_query")) settings.query_seconds = parse_timeout_seconds(*time);
    for (unsigned kind = 0; kind < conntrack::kTimeouts; ++kind) {
      if (const Node* time = timeouts->find(kTimeoutNames[kind]))
        settings.seconds[kind] = settings.nat_seconds[kind] = parse_timeout_seconds(*time);
    }
  }
  if (const Node* commit = section.find("commit")) settings.explicit_commit = parse_explicit_commit(*commit);
  if (const Node* pickup = section.find("tcp_pickup")) settings.tcp_pickup = parse_switch(*pickup);
  return settings;
}

std::string print_conntrack(const conntrack::Settings& settings) {
  const auto add = [](std::string& members, std::string_view key, std::string_view value) {
    members += fmt::format("{}{}: {}", members.empty() ? "" : ", ", key, value);
  };
  const conntrack::Settings usual;
  std::string out;
  if (settings.size != usual.size) add(out, "size", std::to_string(settings.size));
  if (settings.budget != conntrack::usual_budget(settings.size))
    add(out, "budget", std::to_string(settings.budget));
  if (settings.host_size != usual.host_size) add(out, "host_size", std::to_string(settings.host_size));
  std::string timeouts;
  for (unsigned kind = 0; kind < conntrack::kTimeouts; ++kind) {
    if (settings.seconds[kind] != usual.seconds[kind] ||
        settings.nat_seconds[kind] != usual.nat_seconds[kind])
      add(timeouts, conntrack::kTimeoutNames[kind], fmt::format("{}s", settings.seconds[kind]));
  }
  if (settings.query_seconds != usual.query_seconds)
    add(timeouts, "udp_query", fmt::format("{}s", settings.query_seconds));
  if (!timeouts.empty()) add(out, "timeouts", '{' + timeouts + '}');
  if (settings.explicit_commit) add(out, "commit", "explicit");
  if (!settings.tcp_pickup) add(out, "tcp_pickup", "false");
  return '{' + out + '}';
}

std::string print_conntrack_section(const conntrack::Settings& settings) {
  return settings == conntrack::Settings() ? "" : "conntrack: " + print_conntrack(settings) + "\n";
}

}  // namespace weir
