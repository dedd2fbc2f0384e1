#include "change_encoder.h"

#include <fmt/core.h>

#include <algorithm>

#include "line_reader.h"
#include "weir/base/duration.h"
#include "weir/base/text.h"
#include "weir/cls/registry.h"
#include "weir/control/sent_verdict.h"

namespace weirctl {
namespace {

using weir::InputError;
using weir::Node;

constexpr std::string_view kOpNames[] = {"add", "replace", "put", "del"};
constexpr std::string_view kChangeKeys[] = {"op", "stage", "rule", "name", "ttl"};

weir::Position in_characters(weir::Position place, std::string_view line) {
  std::string_view before = line.substr(0, std::max(place.column, 1U) - 1);
  constexpr uint64_t kHighBits = 0x8080808080808080;
  while (before.size() >= 8 && (weir::load_unaligned<uint64_t>(before.data()) & kHighBits) == 0)
    before.remove_prefix(8);
  place.column -=
      std::count_if(before.begin(), before.end(), [](char byte) { return (byte & 0xc0) == 0x80; });
  return place;
}

// The values of a line's keys, in the order of kChangeKeys; null where one is left out.
std::array<const Node*, std::size(kChangeKeys)> sort_keys(const Node& change) {
  std::array<const Node*, std::size(kChangeKeys)> values{};
  for (const weir::Member& member : change.members()) {
    const std::string_view key = member.key.text();
    const size_t index = std::find(std::begin(kChangeKeys), std::end(kChangeKeys), key) - kChangeKeys;
    if (index == values.size()) {
      member.key.fail("unknown key " + weir::quote_for_message(key) + weir::suggest(key, kChangeKeys));
    }
    values[index] = &member.value;
  }
  return values;
}

size_t read_op(const Node& op) {
  for (size_t index = 0; index < std::size(kOpNames); ++index) {
    if (weir::equals_ignoring_case(op.text(), kOpNames[index])) return index;
  }
  op.fail("unknown op " + weir::quote_for_message(op.text()) + weir::suggest(op.text(), kOpNames));
}

// Gives an error of `step` that has no place that of `node`.
template <class Step>
auto at_node(const Node& node, Step step) {
  try {
    return step();
  } catch (const InputError& error) {
    if (error.position().line != 0) throw;
    node.fail(error.what());
  }
}

}  // namespace

ChangeEncoder::ChangeEncoder(weir::client::Client& client, BatchDefaults defaults)
    : defaults_(defaults), flower_(*weir::find_stage_type("flower")) {
  std::string text = client.command("status", {{"format", "json"}}).output;
  const size_t size = text.size();
  text.resize(size + LineReader::kPadding);
  const Node status = parser_.parse({text.data(), size}, 1);
  for (const Node& port : status.find("ports")->items()) ports_.emplace_back(port.find("name")->text());
  for (const Node& stage : status.find("stages")->items()) {
    stage_is_flower_.emplace(stage.find("name")->text(), stage.find("type")->text() == flower_.name());
  }
  context_ = {ports_, std::filesystem::current_path()};
}

weir::Position ChangeEncoder::encode(std::string_view line, uint32_t line_number,
                                     weir::client::Batch& batch) {
  if (std::optional<PlainChange> change = read_plain_change(line, plain_match_)) {
    change->rule.ttl = defaults_.ttl;
    if (encode_plain(*change, batch)) return {line_number, change->column};
  }
  try {
    return in_characters(encode_object(parser_.parse(line, line_number), line, batch), line);
  } catch (const InputError& error) {
    throw InputError(error.what(), in_characters({line_number, std::max(error.position().column, 1U)}, line));
  }
}

bool ChangeEncoder::encode_plain(const PlainChange& change, weir::client::Batch& batch) const {
  const auto stage = stage_is_flower_.find(change.stage);
  if (stage == stage_is_flower_.end() || !stage->second) return false;
  if (change.op == Op::Del) {
    defaults_.if_exists ? batch.remove_if_exists(change.stage, change.rule.name)
                        : batch.remove(change.stage, change.rule.name);
  } else {
    change.op == Op::Add   ? batch.add(change.stage, change.rule)
    : change.op == Op::Put ? batch.put(change.stage, change.rule)
                           : batch.replace(change.stage, change.rule);
  }
  return true;
}

weir::Position ChangeEncoder::encode_object(const Node& change, std::string_view line,
                                            weir::client::Batch& batch) {
  const auto values = sort_keys(change);
  const Node* const op_name = values[0];
  const Node* const stage = values[1];
  const Node* const rule = values[2];
  const Node* const name = values[3];
  const Node* const ttl_text = values[4];
  if (op_name == nullptr) change.fail(R"(the key "op" is missing; expected one of: add, replace, put, del)");
  const auto op = static_cast<Op>(read_op(*op_name));
  if (stage == nullptr) change.fail(R"(the key "stage" is missing)");
  const bool flower = is_flower(*stage);

  if (op == Op::Del) {
    if (rule != nullptr || ttl_text != nullptr) {
      (rule != nullptr ? rule : ttl_text)->fail(R"(del takes only "stage" and "name")");
    }
    if (name == nullptr) change.fail(R"(the key "name" is missing; del needs the rule's name)");
    at_node(*name, [&] {
      defaults_.if_exists ? batch.remove_if_exists(stage->text(), name->text())
                          : batch.remove(stage->text(), name->text());
    });
    return name->position();
  }

  if (rule == nullptr) change.fail(R"(the key "rule" is missing)");
  if (name != nullptr) name->fail(R"(the name goes inside "rule")");
  const std::chrono::milliseconds ttl =
      ttl_text == nullptr ? defaults_.ttl
                          : at_node(*ttl_text, [&] { return weir::parse_duration(ttl_text->text()); });
  const auto append = [&](const auto& made) {
    op == Op::Add   ? batch.add(stage->text(), made)
    : op == Op::Put ? batch.put(stage->text(), made)
                    : batch.replace(stage->text(), made);
  };
  at_node(*rule, [&] {
    if (flower) return append(read_flower_rule(*rule, ttl));
    append(weir::client::TextRule{reprint_for_yaml(*rule, line), context_.directory.native(), ttl});
  });
  return rule->position();
}

bool ChangeEncoder::is_flower(const Node& stage) const {
  const auto found = stage_is_flower_.find(stage.text());
  if (found != stage_is_flower_.end()) return found->second;
  std::vector<std::string_view> names;
  for (const auto& known : stage_is_flower_) names.push_back(known.first);
  stage.fail("there is no stage " + weir::quote_for_message(stage.text()) +
             weir::suggest(stage.text(), names));
}

weir::client::Rule ChangeEncoder::read_flower_rule(const Node& rule, std::chrono::milliseconds ttl) {
  const weir::RuleSpec spec = reader_.read(rule, flower_, context_, weir::kRuntimePriority);
  std::string_view actions;
  if (!spec.treatment->listed_actions().empty()) {
    std::string& text = actions_text_[spec.treatment];
    if (text.empty()) text = weir::print_actions(spec.treatment->listed_actions());
    actions = text;
  }
  return {.name = spec.name,
          .match = spec.match,
          .verdict = weir::control::sent_verdict(*spec.treatment),
          .target = spec.treatment->target,
          .actions = actions,
          .priority = spec.priority,
          .ttl = ttl};
}

}  // namespace weirctl
