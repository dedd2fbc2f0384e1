#include "weir/modules/detect/attack_text.h"

#include <fmt/chrono.h>

#include <cmath>

#include "weir/base/duration.h"
#include "weir/base/text.h"
#include "weir/control/event_log.h"
#include "weir/packet/match_text.h"
#include "weir/packet/term_text.h"

namespace weir::detect {
namespace {

constexpr std::string_view kAttackModeNames[] = {"alert", "monitor", "enforce"};
constexpr std::string_view kAttackEventNames[] = {"start", "change", "end"};

uint64_t whole_number(double value) { return static_cast<uint64_t>(std::min(std::round(value), 1e19)); }

// In three digits, such as 12.3k.
std::string short_number(double value) {
  constexpr std::string_view kPrefixes[] = {"", "k", "M", "G", "T"};
  size_t prefix = 0;
  for (; value >= 999.5 && prefix + 1 < std::size(kPrefixes); ++prefix) value /= 1000;
  return fmt::format("{:.{}f}{}", value,
                     prefix == 0 || value >= 99.95 ? 0
                     : value >= 9.995              ? 1
                                                   : 2,
                     kPrefixes[prefix]);
}

std::string rate_text(const Rate& rate) {
  return fmt::format("{} pps, {} bps", short_number(rate.pps), short_number(rate.bps));
}

std::string date_text(Time time, ClockZero zero) {
  const std::time_t seconds =
      std::chrono::floor<std::chrono::seconds>(zero + time).time_since_epoch().count();
  return fmt::format("{:%Y-%m-%dT%H:%M:%SZ}", fmt::gmtime(seconds));
}

std::string_view action_name(const AttackRule& rule) { return rule.challenges ? "challenge_syn" : "drop"; }
bool is_mitigated(const AttackRecord& attack) {
  return attack.mode == AttackRecord::Mode::Enforce && !attack.rules.empty();
}

std::string outcome_text(const AttackRecord& attack) {
  if (attack.rules.empty()) {
    return attack.is_learning ? "no rule, since its ordinary traffic is not known yet"
                              : "no rule, since none would spare its ordinary traffic";
  }
  const std::string rules = control::count_of(attack.rules.size(), "rule");
  if (attack.mode == AttackRecord::Mode::Alert) return rules + " found, not in force";
  return fmt::format("{} {} stage {}", rules,
                     attack.mode == AttackRecord::Mode::Monitor ? "on trial in" : "in",
                     yaml_scalar(attack.stage));
}

void add_term(Report& into, std::string_view key, const Term& term) {
  std::string text = print_term(term);
  std::erase(text, '"');
  if (text.find_first_not_of("0123456789") == std::string::npos) {
    into.add(key, static_cast<uint64_t>(term.first));
  } else {
    into.add(key, text);
  }
}

// As a rule file has it.
void add_match(Report& out, ByteView match) {
  std::vector<Term> terms;
  TermReader reader(match);
  for (Term term; reader.next(term);) terms.push_back(term);
  for (auto first = terms.begin(), end = first; first != terms.end(); first = end) {
    end = std::find_if(first, terms.end(), [&](const Term& term) { return term.field != first->field; });
    const std::string_view field = field_info(first->field).name;
    Report& parent = first->negated ? out.object(field) : out;
    const std::string_view key = first->negated ? "not" : field;
    if (end - first == 1) {
      add_term(parent, key, *first);
      continue;
    }
    Report& list = parent.list(key);
    for (const Term& term : std::span(first, end)) add_term(list, {}, term);
  }
}

}  // namespace

void add_attack(Report& out, const AttackRecord& attack, ClockZero zero) {
  const auto gauge = [&](const char* name, const char* help) {
    return attack.end ? Metric() : Metric::gauge(name, help);
  };
  out.label("detector", attack.detector).label("target", attack.target.text());
  out.add("id", attack.id);
  out.add("detector", attack.detector);
  out.add("target", attack.target.text());
  out.add("active", !attack.end);
  out.add("start", date_text(attack.start, zero));
  out.add("end", attack.end ? std::optional(date_text(*attack.end, zero)) : std::nullopt);
  out.add("pps", whole_number(attack.rate.pps),
          gauge("attack_packets_per_second", "What a target under attack gets."));
  out.add("bps", whole_number(attack.rate.bps));
  out.add("bytes_per_second", whole_number(attack.rate.bps / 8),
          gauge("attack_bytes_per_second", "What a target under attack gets."));
  out.add("dropped_pps", whole_number(attack.dropped.pps),
          gauge("attack_dropped_packets_per_second", "The part of it that any rule drops."));
  out.add("peak_pps", whole_number(attack.peak.pps));
  out.add("peak_bps", whole_number(attack.peak.bps));
  out.add("packets", whole_number(attack.total.packets));
  out.add("bytes", whole_number(attack.total.bytes));
  out.add("mode", kAttackModeNames[static_cast<unsigned>(attack.mode)]);
  out.add("stage", null_if_empty(attack.stage));
  out.add("mitigated", is_mitigated(attack),
          gauge("attack_mitigated", "1 while the attack has rules in a stage that enforces."));
  out.add("remainder", attack.has_remainder,
          gauge("attack_remainder", "1 while what no signature matches is still over the threshold."));
  out.add("learning", attack.is_learning);
  Report& signatures = out.list("signatures");
  for (const AttackRule& rule : attack.rules) {
    Report& signature = signatures.object();
    signature.add("rule", rule.name);
    add_match(signature.object("match"), rule.match);
    signature.add("action", action_name(rule));
    signature.add("ordinary_share", Decimal{rule.ordinary_share, 4});
  }
}

std::string event_json(const AttackEvent& event, ClockZero zero) {
  Report out;
  out.add("event", kAttackEventNames[static_cast<unsigned>(event.type)]);
  add_attack(out, event.attack, zero);
  return out.json();
}

std::string event_line(const AttackEvent& event) {
  const AttackRecord& attack = event.attack;
  std::string line =
      fmt::format("attack {} on {} ({}) ", attack.id, attack.target.text(), yaml_scalar(attack.detector));
  if (attack.end) {
    return line + fmt::format("ended after {}: {} packets, at most {}",
                              print_duration(*attack.end - attack.start), short_number(attack.total.packets),
                              rate_text(attack.peak));
  }
  line += fmt::format("{}: {}; {}", event.type == AttackEvent::Type::Start ? "started" : "changed",
                      rate_text(attack.rate), outcome_text(attack));
  for (const AttackRule& rule : attack.rules)
    line += fmt::format("; {} {}", action_name(rule), print_match(rule.match));
  return line;
}

std::string alarm_line(const AttackRecord& attack) {
  return fmt::format("ATTACK on {}: {}; {}", attack.target.text(), rate_text(attack.rate),
                     outcome_text(attack));
}

std::string attack_text(const AttackRecord& attack, ClockZero zero) {
  std::string out = fmt::format(
      "attack {} on {} ({}): {}\n", attack.id, attack.target.text(), yaml_scalar(attack.detector),
      attack.end ? fmt::format("from {} to {}", date_text(attack.start, zero), date_text(*attack.end, zero))
                 : "since " + date_text(attack.start, zero));
  if (!attack.end)
    out += fmt::format("  now:   {}; {} pps dropped\n", rate_text(attack.rate),
                       short_number(attack.dropped.pps));
  out += fmt::format("  peak:  {}; {} packets in all\n", rate_text(attack.peak),
                     short_number(attack.total.packets));
  out += fmt::format(
      "  {}{}\n", outcome_text(attack),
      attack.has_remainder && !attack.rules.empty() ? "; the rest is still over the threshold" : "");
  for (const AttackRule& rule : attack.rules) {
    out += fmt::format("    {} {}  # {:.2f}% of ordinary traffic\n", action_name(rule),
                       print_match(rule.match), 100 * rule.ordinary_share);
  }
  return out;
}

}  // namespace weir::detect
