#include <fmt/core.h>
#include <linux/filter.h>
#include <linux/pkt_cls.h>

#include <algorithm>

#include "weir/import/tc/translation.h"

namespace weir::tc {
namespace {

using Program = std::vector<Instruction>;

// The kernel takes a frame's outer tag off before the program runs. This reads the same bytes with it on.
Program past_a_tag(Program program) {
  for (Instruction& step : program) {
    const unsigned mode = BPF_MODE(step.code);
    const bool loads = BPF_CLASS(step.code) == BPF_LD || BPF_CLASS(step.code) == BPF_LDX;
    if (loads && (mode == BPF_ABS || mode == BPF_IND || mode == BPF_MSH) && step.constant >= 12 &&
        step.constant <= UINT16_MAX)
      step.constant += 4;
  }
  return program;
}

// The program behind a test of the frame's type.
std::string bpf_keys(const Program& program, uint16_t protocol) {
  constexpr Instruction kLoadType{BPF_LD | BPF_H | BPF_ABS, 0, 0, 12};
  const Program tagged = past_a_tag(program);
  const bool minds_tags =
      !std::ranges::equal(program, tagged, {}, &Instruction::constant, &Instruction::constant);
  Program whole;
  const auto append = [&whole](const Program& part) {
    // Programs start with zero in A, though few rely on it.
    if (!whole.empty() && BPF_CLASS(part[0].code) != BPF_LD) whole.push_back({BPF_LD | BPF_IMM, 0, 0, 0});
    whole.insert(whole.end(), part.begin(), part.end());
  };
  if (protocol != kAllProtocols) {
    whole = {kLoadType, {BPF_JMP | BPF_JEQ, 1, 0, protocol}, {BPF_RET, 0, 0, 0}};
    append(u32::names_a_tag(protocol) ? tagged : program);
  } else if (minds_tags) {
    whole = {kLoadType,
             {BPF_JMP | BPF_JEQ, 1, 0, 0x8100},
             {BPF_JMP | BPF_JEQ, 0, 1, 0x88a8},
             {BPF_JMP | BPF_JA, 0, 0, 0}};
    append(program);
    whole[3].constant = static_cast<uint32_t>(whole.size() - 4);
    append(tagged);
  } else {
    append(program);
  }
  std::string text = std::to_string(whole.size());
  for (const Instruction& step : whole)
    text += fmt::format(",{} {} {} {}", step.code, step.if_true, step.if_false, step.constant);
  return "bytecode: \"" + text + '"';
}

Effect::End meaning_of(const Instruction& returning, Position at) {
  const uint32_t code = returning.constant;
  if (returning.code != (BPF_RET | BPF_K) || code == TC_ACT_REDIRECT)
    throw InputError(
        "weir can express direct-action bytecode only if it returns constants to pass, drop or go on", at);
  if (code == TC_ACT_OK) return Effect::End::Pass;
  return code == TC_ACT_SHOT || code == TC_ACT_STOLEN || code == TC_ACT_TRAP ? Effect::End::Drop
                                                                             : Effect::End::Continue;
}

// A rule for each thing that the program can say. A read past the end of the frame says `pass`.
void add_direct_rules(const Filter& filter, uint16_t protocol, std::vector<PlannedRule>& rules) {
  for (const Effect::End end : {Effect::End::Drop, Effect::End::Continue}) {
    Program program = filter.bpf.program;
    bool possible = false;
    for (Instruction& step : program) {
      if (BPF_CLASS(step.code) != BPF_RET) continue;
      step.constant = meaning_of(step, filter.at) == end ? 1 : 0;
      possible |= step.constant != 0;
    }
    if (possible) rules.push_back({filter.at, bpf_keys(program, protocol), Effect{end}});
  }
  rules.push_back({filter.at, bpf_keys({{BPF_RET, 0, 0, 1}}, protocol), Effect{}});
}

}  // namespace

void plan_bpf(const Hook& hook, Run run, std::vector<PlannedStage>& stages) {
  stages.push_back({Kind::Bpf});
  for (const Priority* priority : run) {
    // The kernel tries the newest first.
    for (auto filter = priority->filters.rbegin(); filter != priority->filters.rend(); ++filter) {
      require_no_in_device(hook, *filter);
      std::vector<PlannedRule>& rules = stages.back().rules;
      const auto first = std::ssize(rules);
      if (filter->bpf.direct_action) {
        add_direct_rules(*filter, priority->protocol, rules);
      } else {
        rules.push_back({filter->at, bpf_keys(filter->bpf.program, priority->protocol), filter->effect});
      }
      const auto continues = [](const PlannedRule& rule) {
        return rule.effect->end == Effect::End::Continue;
      };
      if (std::any_of(rules.begin() + first, rules.end(), continues)) stages.push_back({Kind::Bpf});
    }
  }
}

}  // namespace weir::tc
