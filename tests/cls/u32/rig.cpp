#include "tests/cls/u32/rig.h"

#include "weir/cls/registry.h"
#include "weir/config/yaml.h"

namespace weir::test {

StageRig::StageRig(std::string_view type) : type_(*find_stage_type(type)) {
  const Layout layout{.stages = {{.name = "stage", .type = &type_}}};
  if (!policy.commit({.layout = &layout}).empty()) throw Error("cannot make the stage");
}

std::vector<ChangeError> StageRig::edit(const std::vector<std::string>& rules,
                                        const std::vector<std::string>& deleted) {
  std::deque<std::string> kept;
  std::vector<Change> changes;
  changes.reserve(rules.size() + deleted.size());
  for (const std::string& name : deleted) changes.push_back({Change::Kind::Delete, "stage", {.name = name}});
  for (const std::string& text : rules) {
    const YamlDocument document(text);
    RuleSpec rule = reader_.read(document.root(), type_, {policy.ports()}, kFilePriority);
    rule.name = kept.emplace_back(rule.name);
    rule.match = kept.emplace_back(rule.match);
    changes.push_back({Change::Kind::Put, "stage", rule});
  }
  return policy.commit({.changes = changes});
}

std::vector<ChangeError> StageRig::add_encoded(ByteView match) {
  const Treatment drop{.verdict = Treatment::Kind::Drop};
  const Change change{Change::Kind::Put, "stage", {.name = "encoded", .match = match, .treatment = &drop}};
  return policy.commit({.changes = {&change, 1}});
}

std::vector<std::string> StageRig::winners(const std::vector<Bytes>& frames) {
  std::vector<std::string> names;
  const auto burst = std::make_unique<Burst>();
  while (names.size() < frames.size()) {
    burst->size = std::min<size_t>(kMaxBurst, frames.size() - names.size());
    std::vector<std::vector<uint8_t>> copies(burst->size);
    for (unsigned i = 0; i < burst->size; ++i) {
      copies[i].assign(frames[names.size() + i].begin(), frames[names.size() + i].end());
      burst->set_frame(i, copies[i].data(), copies[i].size(), copies[i].size());
    }
    worker_.process(*burst);
    for (unsigned i = 0; i < burst->size; ++i)
      names.push_back(burst->verdict[i] == Verdict::Aborted ? "aborted" : seen_[i]);
  }
  return names;
}

void StageRig::looked(unsigned packet, size_t stage, RuleId rule) noexcept {
  seen_[packet] = rule == kNoRule ? "none" : policy.rule_by_id(stage, rule)->spec.name;
}

Bytes encode_u32(const std::string& rule) {
  const YamlDocument document(rule);
  RuleReader reader;
  return Bytes(reader.read(document.root(), *find_stage_type("u32"), {}, kFilePriority).match);
}

std::string u32_error(const std::string& rule) {
  try {
    encode_u32(rule);
  } catch (const InputError& error) {
    return error.in_file("f").what();
  }
  return "accepted";
}

}  // namespace weir::test
