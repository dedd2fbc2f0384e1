#include <fmt/core.h>

#include "weir/base/text.h"
#include "weir/import/ovs/bridge.h"

namespace weir::ovs {
namespace {

// From `192.0.2.1-192.0.2.9:1000-2000` or `[2001:db8::1]:80`.
std::string nat_action(std::string_view name, Text range) {
  const size_t bracket = range.chars.rfind(']');
  const bool is_bare_ipv6 =
      bracket == std::string_view::npos && range.chars.find(':') != range.chars.rfind(':');
  const size_t colon = is_bare_ipv6 ? std::string_view::npos
                                    : range.chars.find(':', bracket == std::string_view::npos ? 0 : bracket);
  std::string addresses(range.chars.substr(0, colon));
  std::erase_if(addresses, [](char c) { return c == '[' || c == ']'; });
  if (addresses.empty()) range.fail("weir translates only to an address that the flow names");
  const std::string ports =
      colon == std::string_view::npos ? "" : ", port: " + yaml_quoted(range.chars.substr(colon + 1));
  return fmt::format("{{{}: {{ip: {}{}}}}}", name, yaml_quoted(addresses), ports);
}

// Empty for a bare `nat`.
std::string parse_nat(Text arguments) {
  std::string action;
  for (const Word& word : split_words(arguments)) {
    if (word.key.is_among({"src", "dst"})) {
      action = nat_action(word.key.is("src") ? "snat" : "dnat", word.value);
    } else if (!word.key.is_among({"random", "hash"})) {
      word.key.fail("weir's NAT has nothing like " + word.key.quoted());
    }
  }
  return action;
}

}  // namespace

std::vector<FlowAction> parse_ct(const Word& word, Bridge& bridge) {
  const Position at = word.key.at;
  bool commits = false;
  bool translates = false;
  std::string nat;
  uint64_t zone = 0;
  std::optional<uint64_t> table;
  for (const auto& [key, value] : split_words(word.value)) {
    if (key.is("commit")) {
      commits = true;
    } else if (key.is("table")) {
      table = value.number(254);
    } else if (key.is("zone") && value.chars.find('[') == std::string_view::npos) {
      zone = value.number(UINT16_MAX);
    } else if (key.is("nat")) {
      translates = true;
      nat = parse_nat(value);
    } else {
      key.fail(key.is("zone") ? "weir has one connection table, so the zone must be a number"
                              : "weir's connection tracking has nothing like " + key.quoted());
    }
  }
  if (bridge.zone.value_or(zone) != zone)
    word.key.fail(
        fmt::format("weir has one connection table, and another flow uses the zone {}", *bridge.zone));
  bridge.zone = zone;
  if (!nat.empty() && !commits) word.key.fail("a translation takes effect only with `commit`");
  if (!nat.empty()) bridge.has_nat = true;
  if (!translates && table && !bridge.lookup_without_nat) bridge.lookup_without_nat = at;
  if (!commits && !table && !translates)
    word.key.fail("weir looks a connection up only for a later table; add table= or commit");

  std::vector<FlowAction> actions;
  if (!commits && !table) actions.push_back({FlowAction::Kind::Commit, at});
  if (commits)
    actions.push_back({.kind = FlowAction::Kind::Commit, .at = at, .text = nat.empty() ? "ct_commit" : nat});
  actions.push_back({FlowAction::Kind::Set, at, 0, Slot::Tracked, {table ? 1U : 0U, 1}});
  if (table) actions.push_back({FlowAction::Kind::Goto, at, *table});
  return actions;
}

}  // namespace weir::ovs
