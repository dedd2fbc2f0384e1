#include "weir/modules/flowspec/receiver/translation.h"

#include <fmt/core.h>
#include <netinet/in.h>

#include <algorithm>
#include <cmath>

#include "weir/base/error.h"
#include "weir/base/text.h"
#include "weir/modules/flowspec/receiver/cubes.h"
#include "weir/packet/address_text.h"
#include "weir/packet/satisfiable.h"

namespace weir::flowspec {
namespace {

using Runs = std::vector<std::pair<uint32_t, uint32_t>>;

// The values up to `most` that meet all of these; a null one holds. Only at an operand can the answer change.
Runs runs_of(std::initializer_list<const Component*> components, uint32_t most) {
  std::vector<uint32_t> starts = {0, most + 1};
  for (const Component* component : components) {
    if (component == nullptr) continue;
    for (const Operation& operation : component->operations) {
      if (operation.value > most) continue;
      starts.push_back(operation.value);
      starts.push_back(operation.value + 1);
    }
  }
  std::ranges::sort(starts);
  starts.erase(std::unique(starts.begin(), starts.end()), starts.end());
  Runs runs;
  for (size_t i = 0; i + 1 < starts.size(); ++i) {
    if (!std::ranges::all_of(
            components, [&](const Component* each) { return each == nullptr || each->holds(starts[i]); }))
      continue;
    if (runs.empty() || runs.back().second + 1 != starts[i]) runs.emplace_back(starts[i], 0);
    runs.back().second = starts[i + 1] - 1;
  }
  return runs;
}

// One match. `either_port` is the field that stands for the component `port` in it.
class FlowTranslator {
 public:
  FlowTranslator(const Flow& flow, Field either_port) : flow_(flow) {
    using enum ComponentType;
    add_prefix(Field::SrcIp, flow.find(Source));
    // Without any address, only this tells the family.
    static const Component kAnywhere;
    const Component* const destination = flow.find(Destination);
    add_prefix(Field::DstIp, destination != nullptr ? destination : &kAnywhere);
    add_protocols();
    add_dscp();
    add_fragment();
    add_numbers(Field::SrcPort, flow.find(SourcePort),
                either_port == Field::SrcPort ? flow.find(Port) : nullptr);
    add_numbers(Field::DstPort, flow.find(DestinationPort),
                either_port == Field::DstPort ? flow.find(Port) : nullptr);
    add_tcp_flags();
    add_numbers(Field::IcmpType, flow.find(IcmpType));
    add_numbers(Field::IcmpCode, flow.find(IcmpCode));
    add_numbers(Field::IpLen, flow.find(Length));
    add_numbers(Field::Ipv6Label, flow.find(FlowLabel));
  }

  std::optional<Bytes> match() && {
    return possible_ && is_satisfiable(match_) ? std::optional(std::move(match_)) : std::nullopt;
  }

 private:
  void add_prefix(Field field, const Component* prefix) {
    if (prefix != nullptr)
      append_term(match_, {field, Term::Form::Masked, flow_.ipv6, prefix->address, prefix->mask});
  }

  void add_terms(Field field, Term::Form form, const std::vector<std::pair<uint32_t, uint32_t>>& operands) {
    possible_ = possible_ && !operands.empty();
    for (const auto& [first, second] : operands) append_term(match_, {field, form, false, first, second});
  }

  void add_numbers(Field field, const Component* one, const Component* other = nullptr) {
    if (one != nullptr || other != nullptr)
      add_terms(field, Term::Form::Range, runs_of({one, other}, low_bits(field_info(field).bits)));
  }

  // weir's ports are SCTP's too, and FlowSpec's are not.
  void add_protocols() {
    using enum ComponentType;
    const Component* const protocol = flow_.find(Protocol);
    if (flow_.find(Port) == nullptr && flow_.find(SourcePort) == nullptr &&
        flow_.find(DestinationPort) == nullptr)
      return add_numbers(Field::IpProto, protocol);
    Runs runs;
    for (const uint32_t number : {IPPROTO_TCP, IPPROTO_UDP}) {
      if (protocol == nullptr || protocol->holds(number)) runs.emplace_back(number, number);
    }
    add_terms(Field::IpProto, Term::Form::Range, runs);
  }

  void add_dscp() {
    if (const Component* dscp = flow_.find(ComponentType::Dscp))
      add_terms(Field::IpTos, Term::Form::Masked,
                cubes_of([&](uint32_t tos) { return dscp->holds(tos >> 2); }, 0xfc));
  }

  void add_fragment() {
    const Component* const component = flow_.find(ComponentType::Fragment);
    if (component == nullptr) return;
    const auto holds = [&](uint32_t flags) {
      const auto when = [&](unsigned flag, unsigned bit) { return (flags & flag) != 0 ? bit : 0; };
      const unsigned place =
          (flags & kFlagFirstFragment) != 0 ? fragment::kFirst : when(kFlagFragment, fragment::kLater);
      return component->holds(place | when(kFlagLastFragment, fragment::kLast) |
                              when(kFlagDontFragment, fragment::kDont));
    };
    add_terms(Field::IpFlags, Term::Form::Masked, cubes_of(holds, low_bits(field_info(Field::IpFlags).bits)));
  }

  void add_tcp_flags() {
    const Component* const flags = flow_.find(ComponentType::TcpFlags);
    if (flags == nullptr) return;
    uint32_t tested = 0;
    for (const Operation& operation : flags->operations) tested |= operation.value;
    tested &= low_bits(field_info(Field::TcpFlags).bits);
    add_terms(Field::TcpFlags, Term::Form::Masked,
              cubes_of([&](uint32_t data) { return flags->holds(data); }, tested));
  }

  const Flow& flow_;
  Bytes match_;
  bool possible_ = true;
};

// As Actions has it.
std::optional<std::string> canonical_route_target(std::string_view text) {
  const size_t colon = text.rfind(':');
  if (colon == std::string_view::npos) return std::nullopt;
  const std::string_view global = text.substr(0, colon);
  const uint64_t local = parse_number(text.substr(colon + 1)).value_or(UINT64_MAX);
  if (const auto as = parse_number(global)) {
    if (*as > UINT32_MAX || local > (*as > UINT16_MAX ? UINT16_MAX : UINT32_MAX)) return std::nullopt;
    return fmt::format("{}:{}", *as, local);
  }
  if (local > UINT16_MAX) return std::nullopt;
  if (const auto address = parse_ipv4(global)) return fmt::format("{}:{}", print_ipv4(*address), local);
  if (!global.starts_with('[') || !global.ends_with(']')) return std::nullopt;
  const auto address = parse_ipv6(global.substr(1, global.size() - 2));
  return address ? std::optional(fmt::format("[{}]:{}", print_ipv6(*address), local)) : std::nullopt;
}

}  // namespace

std::map<std::string, Redirect, std::less<>> parse_redirects(std::string_view list) {
  std::map<std::string, Redirect, std::less<>> redirects;
  while (!list.empty()) {
    const std::string_view item = list.substr(0, list.find(','));
    list.remove_prefix(std::min(list.size(), item.size() + 1));
    const size_t equals = std::min(item.find('='), item.size());
    const std::optional<std::string> route_target = canonical_route_target(item.substr(0, equals));
    const std::string_view way = item.substr(equals);
    const bool forwards = way.starts_with("=forward:");
    const std::string_view name = way.substr(way.find(':') + 1);
    if (!route_target || (!forwards && !way.starts_with("=goto:")) || name.empty() ||
        printable(name) != name) {
      throw InputError(
          fmt::format("found {}; expected such as 65000:100=forward:PORT or 65000:100=goto:STAGE",
                      quote_for_message(item)));
    }
    const Redirect redirect{forwards ? client::Verdict::Forward : client::Verdict::Goto, std::string(name)};
    if (!redirects.emplace(*route_target, redirect).second)
      throw InputError(*route_target + " is named twice");
  }
  return redirects;
}

std::vector<Bytes> translate_flow(const Flow& flow) {
  std::vector<Bytes> matches;
  for (const Field either_port : {Field::DstPort, Field::SrcPort}) {
    if (std::optional<Bytes> match = FlowTranslator(flow, either_port).match())
      matches.push_back(std::move(*match));
    if (flow.find(ComponentType::Port) == nullptr) break;
  }
  return matches;
}

void require_allowed(const Flow& flow, const Actions& actions, const TranslationSettings& settings) {
  const Component* const destination = flow.find(ComponentType::Destination);
  if (!settings.any_destination &&
      (destination == nullptr || destination->length == 0 || destination->offset != 0))
    throw InputError("it has no destination prefix, and --any-destination is not given");
  if (actions.redirect.empty() || actions.discards()) return;
  if (actions.redirect == Actions::kToNextHop) throw InputError("weir cannot redirect to a next hop");
  if (!settings.redirects.contains(actions.redirect))
    throw InputError("--redirect does not name " + actions.redirect);
}

RuleTreatment::RuleTreatment(const Actions& route, const TranslationSettings& settings, std::string_view name,
                             size_t rules, uint32_t place) {
  const auto add = [&](const std::string& action) {
    actions.append(actions.empty() ? "[" : ", ").append(action);
  };
  // The bounds are those of `police`. Nothing that weir carries exceeds the upper ones.
  const auto police = [&](std::string_view unit, double rate, double least, double most) {
    if (rate > most) return;
    add(fmt::format("{{police: {{{}: {}{}}}}}", unit, std::llround(std::max(rate, least)),
                    rules > 1 ? ", shared: " + yaml_quoted(name) : ""));
  };
  if (route.sample) add(fmt::format("{{sample: {}}}", settings.sample_one_in));
  if (route.discards()) {
    verdict = client::Verdict::Drop;
  } else {
    if (route.packets_per_second) police("pps", *route.packets_per_second, 1, 500e6);
    if (route.bytes_per_second) police("bps", 8.0 * *route.bytes_per_second, 1000, 400e9);
    if (route.dscp) add(fmt::format("{{set: {{dscp: {}}}}}", *route.dscp));
    if (route.go_on) add(fmt::format("{{go_on: {}}}", place));
    if (const auto redirect = settings.redirects.find(route.redirect); redirect != settings.redirects.end()) {
      verdict = redirect->second.verdict;
      target = redirect->second.target;
    }
  }
  if (!actions.empty()) actions += ']';
}

Bytes match_before_place(ByteView match, uint32_t place) {
  ByteView later = match;
  Term term;
  for (TermReader reader(match); reader.next(term) && term.field < Field::Mark;) later = reader.unread();
  Bytes out(match.substr(0, match.size() - later.size()));
  append_term(out, {Field::Mark, Term::Form::Range, false, 0, place - 1});
  return out.append(later);
}

}  // namespace weir::flowspec
