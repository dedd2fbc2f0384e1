#include "weir/import/ovs/rule_writer.h"

#include <fmt/core.h>

#include <utility>

#include "weir/pipeline/spec.h"

namespace weir::ovs {

std::string mark_action(Masked bits) {
  return fmt::format("{{mark: {}}}", print_value(slot_of(Field::Mark), bits));
}

void RuleWriter::set(Slot slot, Masked bits) {
  // One `set` takes a field once, and weir has one name for the addresses of both families.
  const auto clashes = [&](const auto& held) {
    return held.first != slot && weir_name(held.first) == weir_name(slot);
  };
  if (std::any_of(sets_.begin(), sets_.end(), clashes)) flush();
  if (bits.mask != 0) sets_[slot].overwrite(bits);
}

void RuleWriter::push_vlan(size_t type) {
  flush();
  new_tag_ = type;
}

void RuleWriter::change(std::string action) {
  flush();
  steps_.push_back({Step::Kind::Change, std::move(action)});
}

bool RuleWriter::has_output() const {
  return to_host_ || std::any_of(steps_.begin(), steps_.end(),
                                 [](const Step& step) { return step.kind == Step::Kind::Output; });
}

void RuleWriter::output(std::string port) {
  flush();
  steps_.push_back({Step::Kind::Output, std::move(port)});
}

void RuleWriter::output_to_host(Position at) {
  if (to_host_) throw InputError("weir passes a packet to the host only once", at);
  flush();
  to_host_ = at;
  steps_before_host_ = steps_.size();
}

void RuleWriter::flush() {
  if (const std::optional<size_t> type = std::exchange(new_tag_, {})) {
    // push_vlan refuses the reserved id, which `set` takes.
    const auto take = [&](Field field) {
      const auto found = sets_.find(slot_of(field));
      if (found == sets_.end() || found->second.value == 0xfff) return 0U;
      return static_cast<unsigned>(sets_.extract(found).mapped().value);
    };
    const unsigned id = take(Field::VlanId);
    steps_.push_back({Step::Kind::Change, fmt::format("{{push_vlan: {{id: {}, prio: {}, protocol: {}}}}}", id,
                                                      take(Field::VlanPrio), *type)});
  }
  std::string fields;
  for (const auto& [slot, bits] : std::exchange(sets_, {}))
    append_item(fields, fmt::format("{}: {}", weir_name(slot), print_value(slot, bits)));
  if (!fields.empty()) steps_.push_back({Step::Kind::Change, "{set: {" + fields + "}}"});
}

// As many as a verdict can name.
std::string RuleWriter::take_last_outputs() {
  std::string ports;
  for (; !steps_.empty() && steps_.back().kind == Step::Kind::Output; steps_.pop_back()) {
    if (ports.size() + steps_.back().text.size() >= kMaxNameBytes) break;
    ports.insert(0, steps_.back().text + (ports.empty() ? "" : ", "));
  }
  return ports;
}

Deeds RuleWriter::finish(std::optional<unsigned> table) {
  flush();
  Deeds deeds{.table = table};
  while (!table && !verdict_ && steps_.size() > steps_before_host_ &&
         steps_.back().kind == Step::Kind::Change)
    steps_.pop_back();
  if (to_host_) {
    const bool is_changed =
        std::any_of(steps_.begin() + static_cast<ptrdiff_t>(steps_before_host_), steps_.end(),
                    [](const Step& step) { return step.kind != Step::Kind::Output; });
    if (table || verdict_ || is_changed)
      throw InputError("weir passes a packet to LOCAL only as it is at the end, so only outputs may follow",
                       *to_host_);
    deeds.verdict = "pass";
  } else if (verdict_) {
    deeds.verdict = *verdict_;
  } else if (const std::string ports = table ? "" : take_last_outputs(); !ports.empty()) {
    deeds.verdict = "{forward: [" + ports + "]}";
  }

  if (commits_) deeds.actions.emplace_back("ct_commit");
  std::string mirrors;
  for (size_t i = 0; i < steps_.size(); ++i) {
    if (steps_[i].kind != Step::Kind::Output) {
      deeds.actions.push_back(steps_[i].text);
      continue;
    }
    append_item(mirrors, steps_[i].text);
    if (i + 1 == steps_.size() || steps_[i + 1].kind != Step::Kind::Output)
      deeds.actions.push_back("{mirror: [" + std::exchange(mirrors, {}) + "]}");
  }
  if (table && mark_.mask != 0) deeds.actions.push_back(mark_action(mark_));
  return deeds;
}

}  // namespace weir::ovs
