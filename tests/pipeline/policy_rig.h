#pragma once

#include <gtest/gtest.h>

#include <deque>

#include "tests/support/flower_model.h"
#include "tests/support/frames.h"
#include "weir/cls/flower/flower.h"
#include "weir/pipeline/module.h"
#include "weir/pipeline/worker.h"

namespace weir::test {

using Kind = Treatment::Kind;
inline const Treatment kDrop{Kind::Drop};
inline const Treatment kPass{Kind::Pass};
inline const Treatment kNext{Kind::Next};

inline Layout flower_layout(std::initializer_list<const char*> names) {
  Layout layout;
  for (const char* name : names) layout.stages.push_back({name, &flower_type()});
  return layout;
}

inline Bytes port_match(uint16_t low, uint16_t high) {
  Bytes match;
  append_term(match, {Field::DstPort, Term::Form::Range, false, low, high});
  return match;
}

// Changes, with the text that they point at.
class ChangeList {
 public:
  ChangeList& put(Change::Kind kind, const char* stage, const std::string& name, const Bytes& match,
                  const Treatment& treatment, uint32_t priority = kFilePriority) {
    changes.push_back(
        {kind, stage, {keep(name), keep(match), &treatments_.emplace_back(treatment), priority}});
    return *this;
  }
  ChangeList& add(const char* stage, const std::string& name, uint16_t port, const Treatment& treatment,
                  uint32_t priority = kFilePriority) {
    return put(Change::Kind::Add, stage, name, port_match(port, port), treatment, priority);
  }
  ChangeList& del(const char* stage, const std::string& name, Change::Kind kind = Change::Kind::Delete) {
    changes.push_back({kind, stage, {keep(name)}});
    return *this;
  }

  std::vector<Change> changes;

 private:
  std::string_view keep(const std::string& text) { return texts_.emplace_back(text); }
  std::deque<std::string> texts_;
  std::deque<Treatment> treatments_;
};

class PolicyRig : public testing::Test {
 protected:
  explicit PolicyRig(PolicyOptions options = {kModelPorts, 2}) : policy_(std::move(options)) {
    lay_out(flower_layout({"one", "two", "three"}));
  }

  void lay_out(const Layout& layout) { EXPECT_TRUE(policy_.commit({.layout = &layout}).empty()); }
  void apply(const ChangeList& list) {
    for (const ChangeError& error : policy_.commit({.changes = list.changes})) ADD_FAILURE() << error.message;
  }

  // Sends one frame, which stays in `sent_`, and tells its verdict with the port that it leaves by.
  std::string send_frame(const Bytes& frame, PortIndex in_port = 0, uint16_t queue = 0, unsigned worker = 0) {
    sent_ = {frame};
    const auto burst = burst_of({&sent_, 1});
    burst->in_port = in_port;
    burst->queue = queue;
    Worker(policy_, worker).process(*burst);
    const std::string verdict(kVerdictNames[static_cast<unsigned>(burst->verdict[0])]);
    return verdict == "tx" || verdict == "forward" ? verdict + " " + kModelPorts[burst->out_port[0]]
                                                   : verdict;
  }
  std::string send(uint16_t port, PortIndex in_port = 0, uint16_t queue = 0, unsigned worker = 0) {
    return send_frame(ethernet(ipv4(udp(1, port))), in_port, queue, worker);
  }

  uint64_t hits(const char* stage, std::string_view name) const {
    return policy_.find_rule(policy_.find_stage(stage).value(), name).value().traffic.packets;
  }
  std::vector<std::string> names(const char* stage) const {
    std::vector<std::string> all;
    policy_.for_each_rule(policy_.find_stage(stage).value(),
                          [&](const RuleInfo& rule) { all.emplace_back(rule.spec.name); });
    return all;
  }

  Policy policy_;
  ModelPacket sent_;
};

}  // namespace weir::test
