#include "weir/config/lockout.h"

#include <fmt/core.h>

#include <algorithm>

#include "weir/base/text.h"
#include "weir/cls/registry.h"
#include "weir/packet/kinds.h"

namespace weir {
namespace {

// Whether the match takes in some of these kinds without asking for an IP address, as one meant for them
// does.
bool is_meant_for(ByteView match, PacketKinds wanted) {
  constexpr unsigned kNeighbourSolicitation = 135;
  if ((kinds_meeting(match) & wanted) == 0) return false;
  bool names_types = false;
  bool names_solicitation = false;
  bool negated = false;
  Term term;
  for (TermReader reader(match); reader.next(term);) {
    if ((term.field == Field::SrcIp || term.field == Field::DstIp) && !term.negated) return false;
    if (term.field != Field::IcmpType) continue;
    names_types = true;
    negated = term.negated;
    names_solicitation |= term.holds(kNeighbourSolicitation);
  }
  return !names_types || names_solicitation != negated;
}

bool goes_to_host(const Config& config, PacketKinds wanted) {
  return std::any_of(config.host.matches.begin(), config.host.matches.end(),
                     [&](const Bytes& match) { return is_meant_for(match, wanted); });
}

bool lets_through(const Config& config, PacketKinds wanted) {
  if (goes_to_host(config, wanted)) return true;
  for (size_t stage = 0; stage < config.rules.size(); ++stage) {
    const StageSpec& spec = config.layout.stages[stage];
    if (spec.monitor || spec.type != find_stage_type("flower")) continue;
    for (const RuleSpec& rule : config.rules[stage]) {
      const Treatment::Kind verdict = rule.treatment->verdict;
      const bool delivers =
          verdict == Treatment::Kind::Pass || rule.treatment->forwards() || rule.treatment->routes();
      if (delivers && is_meant_for(rule.match, wanted)) return true;
    }
  }
  return false;
}

// Whether a negated term leaves ARP and neighbour discovery either wholly in its match or wholly out of it.
bool spares_by_kind(const Term& term) {
  if (term.field == Field::SrcIp || term.field == Field::DstIp) return !term.ipv6 && !term.names_set();
  return term.field == Field::EthType || term.field == Field::IpProto;
}

// Whether the rule drops all of these kinds that come in on some interface, without having named them.
bool drops_everything(const Config& config, const StageSpec& stage, const RuleSpec& rule,
                      PacketKinds wanted) {
  if (rule.treatment->verdict != Treatment::Kind::Drop) return false;
  std::vector<std::string_view> named;
  bool negated = false;
  Term term;
  for (TermReader reader(rule.match); reader.next(term);) {
    if (term.negated && spares_by_kind(term)) continue;
    if (term.field != Field::InPort) return false;
    named.push_back(term.name);
    negated = term.negated;
  }
  if ((kinds_meeting(rule.match) & wanted) == 0) return false;
  return std::any_of(config.ports.begin(), config.ports.end(), [&](const PortSpec& port) {
    const auto takes = [&](const auto& names) {
      return names.empty() || std::find(names.begin(), names.end(), port.name) != names.end();
    };
    return !port.iface.empty() && takes(stage.ports) && takes(named) != negated;
  });
}

struct RulePlace {
  size_t stage;
  size_t rule;
};

// The rule that drops everything, if these kinds meet it before any rule that is meant for them.
std::optional<RulePlace> find_catch_all(const Config& config, PacketKinds wanted) {
  if (goes_to_host(config, wanted)) return std::nullopt;
  for (size_t stage = 0; stage < config.rules.size(); ++stage) {
    const StageSpec& spec = config.layout.stages[stage];
    if (spec.monitor || spec.type != find_stage_type("flower")) continue;
    const RuleSpec* first = nullptr;
    for (const RuleSpec& rule : config.rules[stage]) {
      if (first != nullptr && first->priority <= rule.priority) continue;
      const bool drops = rule.treatment->verdict == Treatment::Kind::Drop;
      if (drops ? drops_everything(config, spec, rule, wanted) : is_meant_for(rule.match, wanted))
        first = &rule;
    }
    if (first == nullptr || first->treatment->verdict == Treatment::Kind::Next) continue;
    if (first->treatment->verdict != Treatment::Kind::Drop) return std::nullopt;
    return RulePlace{stage, static_cast<size_t>(first - config.rules[stage].data())};
  }
  return std::nullopt;
}

bool has_catch_all(const Config& config) {
  for (size_t stage = 0; stage < config.rules.size(); ++stage) {
    const StageSpec& spec = config.layout.stages[stage];
    if (spec.type != find_stage_type("flower")) continue;
    for (const RuleSpec& rule : config.rules[stage]) {
      if (drops_everything(config, spec, rule, kinds::kAll)) return true;
    }
  }
  return false;
}

std::string lockout_text(std::string_view culprit, bool drops_arp, bool drops_nd) {
  return fmt::format(
      "{} also drops {}, so an address on these interfaces soon becomes unreachable; "
      "to keep it, write `host: [arp, nd]`",
      culprit,
      !drops_arp  ? "IPv6 neighbour discovery"
      : !drops_nd ? "ARP"
                  : "ARP and IPv6 neighbour discovery");
}

}  // namespace

std::optional<std::string> find_lockout(const Config& config, Position default_at) {
  const PacketKinds nd_kinds = kinds::kIcmpv6 & kinds::kWithIcmp & kinds::kBare;
  if (has_catch_all(config)) {
    const std::optional<RulePlace> arp = find_catch_all(config, kinds::kArp);
    const std::optional<RulePlace> nd = find_catch_all(config, nd_kinds);
    if (const std::optional<RulePlace> place = arp ? arp : nd) {
      const std::string rule = "the rule " + quote_for_message(config.rules[place->stage][place->rule].name);
      return config.warning(config.position(place->stage, place->rule),
                            lockout_text(rule, arp.has_value(), nd.has_value()));
    }
  }
  const bool has_interface = std::any_of(config.ports.begin(), config.ports.end(),
                                         [](const PortSpec& port) { return !port.iface.empty(); });
  if (config.layout.unmatched.verdict != Treatment::Kind::Drop || !has_interface) return std::nullopt;
  const bool arp = lets_through(config, kinds::kArp);
  const bool nd = lets_through(config, nd_kinds);
  if (arp && nd) return std::nullopt;
  const std::string_view culprit =
      config.layout.unmatched.rejects() ? "`default: reject`" : "`default: drop`";
  return config.warning(default_at, lockout_text(culprit, !arp, !nd));
}

}  // namespace weir
