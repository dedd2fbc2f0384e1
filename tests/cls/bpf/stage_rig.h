#pragma once

#include <gtest/gtest.h>

#include <deque>
#include <map>

#include "tests/cls/bpf/corpus.h"
#include "weir/cls/bpf/classic.h"
#include "weir/cls/stage.h"

namespace weir::test {

// The keys of a bpf rule, in YAML flow style without braces.
Bytes bpf_match(const std::string& keys);
Bytes filter_match(const std::string& expression);
Bytes bytecode_match(bpf::ClassicView program);

// The message of the InputError that `keys` cause.
std::string refusal_of(const std::string& keys);

// libpcap alone. The program is empty if libpcap refuses the expression.
bpf::ClassicProgram libpcap_compile(const std::string& expression, bool optimise = true);
bool libpcap_accepts(bpf::ClassicView program, const Frame& frame);

// A bpf stage without the pipeline, which would keep malformed frames from it.
class StageRig : private StageRules {
 public:
  struct Finding {
    RuleId rule = kNoRule;
    std::optional<Verdict> verdict;
    bool operator==(const Finding&) const = default;
  };

  StageRig();
  explicit StageRig(const Bytes& only_match);

  // These take effect at commit. An id is never used twice.
  RuleId add(const Bytes& match, Order order);
  void remove(RuleId id);
  void reorder(RuleId id, Order order);
  // Returns the classifier before, which stays usable until the next commit.
  const Classifier* commit();

  std::vector<Finding> classify(const Frames& frames, const Classifier* classifier = nullptr) const;
  Finding classify(const Bytes& frame) const { return classify({Frame(frame)})[0]; }
  Stage& stage() { return *stage_; }

 private:
  size_t size() const override { return rules_.size(); }
  RuleId id_limit() const override { return static_cast<RuleId>(ever_.size()); }
  std::optional<StageRule> by_id(RuleId id) const override;

  std::unique_ptr<Stage> stage_;
  std::deque<Bytes> ever_;
  std::map<RuleId, StageRule> rules_;
  std::vector<StageRule> added_;
  std::vector<StageRule> removed_;
  std::vector<RuleId> to_forget_;
  Version version_ = 0;
  std::unique_ptr<Classifier> previous_;
  std::unique_ptr<Classifier> current_;
};

}  // namespace weir::test
