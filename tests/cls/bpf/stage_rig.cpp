#include "tests/cls/bpf/stage_rig.h"

#include <pcap/pcap.h>

#include "weir/base/text.h"
#include "weir/cls/bpf/bpf.h"
#include "weir/config/yaml.h"
#include "weir/packet/parser.h"

namespace weir::test {

Bytes bpf_match(const std::string& keys) {
  Bytes match;
  bpf_type().parse(YamlDocument("{" + keys + "}").root(), {}, match);
  return match;
}

Bytes filter_match(const std::string& expression) { return bpf_match("filter: " + yaml_quoted(expression)); }
Bytes bytecode_match(bpf::ClassicView program) {
  return bpf_match("bytecode: '" + bpf::print_bytecode(program) + "'");
}

std::string refusal_of(const std::string& keys) {
  try {
    StageRig rig(bpf_match(keys));
  } catch (const InputError& error) {
    return error.what();
  }
  return "accepted";
}

bpf::ClassicProgram libpcap_compile(const std::string& expression, bool optimise) {
  pcap_t* const handle = pcap_open_dead(DLT_EN10MB, 65535);
  bpf_program compiled{};
  bpf::ClassicProgram program;
  if (pcap_compile(handle, &compiled, expression.c_str(), optimise ? 1 : 0, 0) == 0) {
    for (const bpf_insn& at : std::span(compiled.bf_insns, compiled.bf_len))
      program.push_back({at.code, at.jt, at.jf, at.k});
    pcap_freecode(&compiled);
  }
  pcap_close(handle);
  return program;
}

bool libpcap_accepts(bpf::ClassicView program, const Frame& frame) {
  return bpf_filter(reinterpret_cast<const bpf_insn*>(program.data()), frame.bytes.data(), frame.wire_length,
                    frame.bytes.size()) != 0;
}

StageRig::StageRig() : stage_(bpf_type().create({})) {}

StageRig::StageRig(const Bytes& only_match) : StageRig() {
  add(only_match, 1);
  commit();
}

RuleId StageRig::add(const Bytes& match, Order order) {
  const RuleId id = id_limit();
  stage_->admit(id, match);
  added_.push_back(rules_[id] = {id, order, ever_.emplace_back(match)});
  return id;
}

void StageRig::remove(RuleId id) {
  removed_.push_back(rules_.at(id));
  rules_.erase(id);
}

void StageRig::reorder(RuleId id, Order order) {
  removed_.push_back(rules_.at(id));
  rules_[id].order = order;
  added_.push_back(rules_[id]);
}

const Classifier* StageRig::commit() {
  previous_ = std::exchange(current_, stage_->prepare({++version_, removed_, added_, *this}));
  stage_->commit();
  stage_->reclaim(version_ - 1, version_);
  for (const RuleId id : std::exchange(to_forget_, {})) stage_->forget(id);
  for (const StageRule& rule : removed_) {
    if (!rules_.contains(rule.id)) to_forget_.push_back(rule.id);
  }
  added_.clear();
  removed_.clear();
  return previous_.get();
}

std::optional<StageRule> StageRig::by_id(RuleId id) const {
  return rules_.contains(id) ? std::optional(rules_.at(id)) : std::nullopt;
}

std::vector<StageRig::Finding> StageRig::classify(const Frames& frames, const Classifier* classifier) const {
  if (classifier == nullptr) classifier = current_.get();
  std::vector<Finding> findings(frames.size());
  const auto burst = std::make_unique<Burst>();
  for (size_t first = 0; first < frames.size(); first += burst->size) {
    burst->size = std::min<size_t>(kMaxBurst, frames.size() - first);
    for (unsigned i = 0; i < burst->size; ++i) {
      const Frame& frame = frames[first + i];
      burst->set_frame(i, const_cast<uint8_t*>(frame.bytes.data()), frame.bytes.size(), frame.wire_length);
    }
    Malformed causes[kMaxBurst];
    parse_burst(*burst, burst->all(), classifier->words_read(), causes);
    Matches found;
    classifier->classify(*burst, burst->all(), found);
    for (unsigned i = 0; i < burst->size; ++i) {
      findings[first + i].rule = found.rule[i];
      if ((found.decided >> i & 1) != 0) findings[first + i].verdict = found.verdict[i];
    }
  }
  return findings;
}

}  // namespace weir::test
