#include "weir/modules/sampling/tap_filter.h"

#include <algorithm>

#include "weir/cls/bpf/filter.h"
#include "weir/packet/ether.h"

namespace weir {
namespace {

constexpr uint32_t kEtherTypeAt = ether::kHeaderSize - 2;

bool speaks_of_link(std::string_view expression) {
  constexpr std::string_view kWords[] = {"vlan", "mpls", "pppoe", "geneve", "ether", "link"};
  return std::ranges::any_of(
      kWords, [&](std::string_view word) { return expression.find(word) != std::string_view::npos; });
}

bpf::ClassicInstruction behind_a_tag(bpf::ClassicInstruction step) {
  namespace op = bpf::op;
  constexpr uint32_t kTagSize = 4;
  const unsigned mode = op::mode_of(step.code);
  const bool reads_frame =
      op::class_of(step.code) <= op::kLdx && (mode == op::kAbs || mode == op::kInd || mode == op::kMsh);
  if (reads_frame && (mode == op::kInd || step.k >= kEtherTypeAt) && step.k <= INT32_MAX - kTagSize)
    step.k += kTagSize;
  return step;
}

}  // namespace

// libpcap could compile both halves as one expression, but would take four times as long.
bpf::ClassicProgram compile_tap_filter(std::string_view expression) {
  namespace op = bpf::op;
  bpf::ClassicProgram plain = bpf::compile_filter(expression);
  bpf::ClassicProgram both = {{op::kLd | op::kHalf | op::kAbs, 0, 0, kEtherTypeAt},
                              {op::kJmp | op::kJeq, 2, 0, ether::kTagTypes[0]},
                              {op::kJmp | op::kJeq, 1, 0, ether::kTagTypes[1]},
                              {op::kJmp | op::kJeq, 0, 1, ether::kTagTypes[2]},
                              {op::kJmp | op::kJa, 0, 0, static_cast<uint32_t>(plain.size())}};
  if (speaks_of_link(expression) || both.size() + 2 * plain.size() > bpf::kMaxClassicInstructions)
    return plain;
  both.insert(both.end(), plain.begin(), plain.end());
  std::ranges::transform(plain, std::back_inserter(both), behind_a_tag);
  return both;
}

}  // namespace weir
