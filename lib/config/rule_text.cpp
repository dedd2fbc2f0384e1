#include "weir/config/rule_text.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "weir/base/text.h"
#include "weir/config/rule_end.h"
#include "weir/config/section.h"
#include "weir/pipeline/module.h"
#include "weir/pipeline/outputs.h"

namespace weir {
namespace {

// In the order of Treatment::Kind, but for the last two.
constexpr std::string_view kReject = "reject";
constexpr std::string_view kRoute = "route";
constexpr std::string_view kVerdictWords[] = {"drop", "pass", "tx",    "forward",
                                              "next", "goto", kReject, kRoute};

// What other firewalls say, and how weir says it.
constexpr std::pair<std::string_view, std::string_view> kForeignVerdicts[] = {{"accept", "pass"},
                                                                              {"allow", "pass"},
                                                                              {"permit", "pass"},
                                                                              {"ok", "pass"},
                                                                              {"xdp_pass", "pass"},
                                                                              {"deny", "drop"},
                                                                              {"discard", "drop"},
                                                                              {"block", "drop"},
                                                                              {"blackhole", "drop"},
                                                                              {"shot", "drop"},
                                                                              {"xdp_drop", "drop"},
                                                                              {"refuse", kReject},
                                                                              {"reset", kReject},
                                                                              {"unreach", kReject},
                                                                              {"unreachable", kReject},
                                                                              {"prohibit", kReject},
                                                                              {"return", "next"},
                                                                              {"continue", "next"},
                                                                              {"pipe", "next"},
                                                                              {"jump", "{goto: STAGE}"},
                                                                              {"skipto", "{goto: STAGE}"},
                                                                              {"redirect", "{forward: PORT}"},
                                                                              {"output", "{forward: PORT}"},
                                                                              {"fwd", "{forward: PORT}"},
                                                                              {"xdp_tx", "tx"}};

// Ours for the first word of `text`; empty if that is no other firewall's.
std::string_view our_verdict_for(std::string_view text) {
  for (const auto& [theirs, ours] : kForeignVerdicts) {
    if (equals_ignoring_case(theirs, text.substr(0, text.find_first_of(" :")))) return ours;
  }
  return {};
}

struct VerdictView {
  Treatment::Kind kind;
  std::string target;
  const ActionType* action = nullptr;  // of `reject` and `route`
};

// A verdict or an action: `word` alone, or {word: argument}.
Member word_and_argument(const Node& node, std::string_view what, std::string_view examples) {
  if (node.kind() == Node::Kind::Scalar) return {node, Node(node.position())};
  if (node.kind() != Node::Kind::Map || node.members().size() != 1) {
    node.fail(fmt::format("expected one {}, such as {}", what, examples));
  }
  return node.members()[0];
}

[[noreturn]] void refuse_verdict(const Node& word) {
  const std::string_view text = word.text();
  std::string advice = suggest(text, kVerdictWords);
  if (text.starts_with("forward")) advice = "; write {forward: PORT}";
  if (text.starts_with("goto")) advice = "; write {goto: STAGE}";
  if (equals_ignoring_case(text.substr(0, kReject.size()), kReject))
    advice = "; write reject alone, which chooses the answer by the protocol";
  if (const std::string_view ours = our_verdict_for(text); !ours.empty())
    advice = fmt::format("; write {}", ours);
  word.fail(fmt::format("unknown verdict {}{}", quote_for_message(text), advice));
}

VerdictView view_forward(const Node& argument, std::span<const std::string> ports) {
  const bool chooses = argument.kind() == Node::Kind::Map;
  const Node& list =
      chooses ? Section(argument, "forward", {"one_of"}).require("one_of", "[lan, dmz]") : argument;
  check_port_list(list, ports);
  VerdictView view{chooses ? Treatment::Kind::ForwardToOne : Treatment::Kind::Forward, parse_port_list(list)};
  // As much as the control socket carries.
  if (view.target.size() > kMaxNameBytes) {
    list.fail(
        fmt::format("these ports' names take more than {} bytes together; shorten them, or mirror to some",
                    kMaxNameBytes));
  }
  return view;
}

VerdictView view_verdict(const Node& verdict, std::span<const std::string> ports) {
  const Member parts = word_and_argument(verdict, "verdict", "drop or {forward: PORT}");
  const std::string_view text = parts.key.text();
  const auto* const word =
      std::find_if(std::begin(kVerdictWords), std::end(kVerdictWords), [&](std::string_view known) {
        return known.size() == text.size() && equals_ignoring_case(known, text);
      });
  if (word == std::end(kVerdictWords)) refuse_verdict(parts.key);

  const auto kind = static_cast<Treatment::Kind>(word - kVerdictWords);
  const bool has_target = parts.value.kind() != Node::Kind::Empty;
  if (kind == Treatment::Kind::Forward) {
    if (!has_target) verdict.fail("forward needs a port; write {forward: PORT}");
    return view_forward(parts.value, ports);
  }
  if (kind == Treatment::Kind::Goto) {
    if (!has_target) verdict.fail("goto needs a stage; write {goto: STAGE}");
    return {kind, std::string(parse_name(parts.value, "stage"))};
  }
  if (has_target) parts.value.fail(fmt::format("{} takes no argument; write it alone", *word));
  if (*word != kReject && *word != kRoute) return {kind, {}};
  return {*word == kReject ? Treatment::Kind::Drop : Treatment::Kind::Tx, {}, &verdict_action(*word)};
}

const ActionType& action_type_named(const Node& word) {
  const std::span<const std::string_view> names = action_type_names();
  for (const std::string_view name : names) {
    if (equals_ignoring_case(name, word.text())) return *find_action_type(name);
  }
  if (const std::string_view ours = our_verdict_for(word.text()); !ours.empty())
    word.fail(fmt::format("unknown action {}; write `verdict: {}`", quote_for_message(word.text()), ours));
  const bool is_verdict =
      std::find(std::begin(kVerdictWords), std::end(kVerdictWords), word.text()) != std::end(kVerdictWords);
  word.fail(fmt::format("unknown action {}{}", quote_for_message(word.text()),
                        is_verdict ? "; it goes under `verdict`" : suggest(word.text(), names)));
}

struct CommonKeys {
  const Node* name = nullptr;
  const Node* priority = nullptr;
  const Node* actions = nullptr;
  const Node* verdict = nullptr;
  const Node* until = nullptr;
};

CommonKeys find_common_keys(const Node& rule, std::span<const std::string_view> type_keys) {
  if (rule.kind() != Node::Kind::Map)
    rule.fail("a rule must be a mapping, as in {name: ssh, match: {dst_port: 22}, verdict: pass}");
  CommonKeys found;
  const std::span<const Member> members = rule.members();
  for (const Member& member : members) {
    const std::string_view key = member.key.text();
    if (key == "name") {
      found.name = &member.value;
    } else if (key == "verdict") {
      found.verdict = &member.value;
    } else if (key == "priority") {
      found.priority = &member.value;
    } else if (key == "actions") {
      found.actions = &member.value;
    } else if (std::find(type_keys.begin(), type_keys.end(), key) == type_keys.end()) {
      std::vector<std::string_view> keys = {"name", "priority", "actions", "verdict", "until"};
      keys.insert(keys.end(), type_keys.begin(), type_keys.end());
      if (key != "until") refuse_unknown_key(member, "a rule", keys);
      found.until = &member.value;
    }
    if (member.value.kind() == Node::Kind::Empty) refuse_empty_key(member);
    // YamlDocument has checked this, but JSON readers do not.
    for (const Member* earlier = members.data(); earlier != &member; ++earlier) {
      if (earlier->key.text() == key)
        member.key.fail(fmt::format("the key {} is repeated", quote_for_message(key)));
    }
  }
  return found;
}

uint32_t parse_priority(const Node& node) {
  const auto priority = parse_number(node.text());
  if (!priority || *priority > kMaxPriority) {
    node.fail(fmt::format("the priority {} is not a number from 0 to {}", quote_for_message(node.text()),
                          kMaxPriority));
  }
  return static_cast<uint32_t>(*priority);
}

void append_sized(Bytes& key, ByteView part) {
  const auto size = static_cast<uint32_t>(part.size());
  key.append(reinterpret_cast<const char*>(&size), sizeof size).append(part);
}

// FNV-1a. Made names are stored in dumps and scripts, so this must never change.
uint64_t stable_hash(ByteView bytes, uint64_t hash = 0xcbf29ce484222325) {
  for (const char byte : bytes) hash = (hash ^ static_cast<uint8_t>(byte)) * 0x100000001b3;
  return hash;
}

}  // namespace

Treatment parse_verdict(const Node& verdict, std::span<const std::string> ports) {
  const VerdictView view = view_verdict(verdict, ports);
  Treatment treatment{.verdict = view.kind, .target = view.target};
  if (view.action != nullptr) treatment.actions.push_back({view.action, {}});
  return treatment;
}

std::vector<ActionSpec> parse_actions(const Node& actions, const ActionContext* context) {
  std::vector<ActionSpec> specs;
  for (const Node& action : actions.one_or_more()) {
    if (specs.size() == kMaxActions)
      action.fail(fmt::format("a rule may have at most {} actions", kMaxActions));
    const Member parts = word_and_argument(action, "action", "swap_mac");
    const ActionType& type = action_type_named(parts.key);
    specs.push_back({&type, type.parse(parts.value)});
    if (context == nullptr) continue;
    type.check_names(parts.value, *context);
    if (context->settings == nullptr) continue;
    if (const auto missing = type.find_missing(specs.back().argument, *context->settings))
      parts.value.fail(missing->message);
  }
  return specs;
}

RuleSpec RuleReader::read(const Node& rule, const StageType& type, const RuleContext& context,
                          uint32_t default_priority) {
  const CommonKeys keys = find_common_keys(rule, type.keys());
  RuleSpec spec;
  if (keys.name != nullptr) spec.name = parse_name(*keys.name, "rule");
  spec.priority = keys.priority != nullptr ? parse_priority(*keys.priority) : default_priority;
  if (keys.until != nullptr) {
    if (!allows_until_) keys.until->fail("`until` is for rule files; give a run-time rule a ttl");
    spec.expires = parse_until(*keys.until);
  }
  spec.line = rule.position().line;
  match_.clear();
  type.parse(rule, context, match_);
  spec.match = match_;
  if (keys.verdict == nullptr && (keys.actions != nullptr || type.needs_verdict(match_)))
    rule.fail(
        "the rule needs `verdict`: drop, reject, pass, tx, route, next, {forward: PORT} or {goto: STAGE}");
  const Node unused_verdict("next", rule.position());
  spec.treatment =
      read_treatment(keys.verdict != nullptr ? *keys.verdict : unused_verdict, keys.actions, context);
  if (keys.name == nullptr) {
    made_name_ = fmt::format("rule-{:016x}", stable_hash(treatment_key_, stable_hash(match_)));
    spec.name = made_name_;
  }
  return spec;
}

// Leaves the treatment's key in treatment_key_.
const Treatment* RuleReader::read_treatment(const Node& verdict, const Node* actions,
                                            const RuleContext& context) {
  const VerdictView view = view_verdict(verdict, context.ports);
  std::vector<ActionSpec> specs;
  const ActionContext names{.ports = context.ports, .settings = settings_};
  if (actions != nullptr) specs = parse_actions(*actions, &names);
  if (view.action != nullptr) specs.push_back({view.action, {}});
  if (last_treatment_ != nullptr && last_treatment_->verdict == view.kind &&
      last_treatment_->target == view.target && last_treatment_->actions == specs) {
    return last_treatment_;
  }

  last_treatment_ = nullptr;
  treatment_key_.assign(1, static_cast<char>(view.kind));
  append_sized(treatment_key_, view.target);
  for (const ActionSpec& action : specs) {
    append_sized(treatment_key_, action.type->name());
    append_sized(treatment_key_, action.argument);
  }
  const Treatment*& known = treatments_by_key_[treatment_key_];
  if (known == nullptr)
    known = &treatments_.emplace_back(Treatment{view.kind, view.target, std::move(specs)});
  return last_treatment_ = known;
}

std::deque<Treatment> RuleReader::release_treatments() {
  treatments_by_key_.clear();
  last_treatment_ = nullptr;
  return std::exchange(treatments_, {});
}

std::string print_verdict(const Treatment& treatment) {
  if (treatment.rejects()) return std::string(kReject);
  if (treatment.routes()) return std::string(kRoute);
  if (treatment.forwards()) {
    const std::string ports = print_port_list(treatment.target);
    return treatment.verdict == Treatment::Kind::Forward ? "{forward: " + ports + '}'
                                                         : "{forward: {one_of: " + ports + "}}";
  }
  const std::string_view word = kVerdictWords[static_cast<unsigned>(treatment.verdict)];
  return treatment.target.empty() ? std::string(word)
                                  : fmt::format("{{{}: {}}}", word, yaml_scalar(treatment.target));
}

std::string print_action(const ActionSpec& action) {
  const std::string argument = action.type->print(action.argument);
  return argument.empty() ? std::string(action.type->name())
                          : fmt::format("{{{}: {}}}", action.type->name(), argument);
}

std::string print_actions(std::span<const ActionSpec> actions) {
  std::string out = "[";
  for (const ActionSpec& action : actions)
    out.append(out.size() > 1 ? ", " : "").append(print_action(action));
  return out + ']';
}

std::string print_rule(const RuleSpec& rule, const StageType& type) {
  std::string out = "{name: " + yaml_scalar(rule.name);
  if (rule.priority != kFilePriority) out.append(", priority: ").append(std::to_string(rule.priority));
  if (const std::string match = type.print(rule.match); !match.empty()) out.append(", ").append(match);
  if (!type.needs_verdict(rule.match)) return out + '}';
  if (!rule.treatment->listed_actions().empty())
    out.append(", actions: ").append(print_actions(rule.treatment->listed_actions()));
  return out.append(", verdict: ").append(print_verdict(*rule.treatment)).append("}");
}

}  // namespace weir
