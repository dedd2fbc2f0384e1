// A rank for every value of a key, as steps that each last until the next. Plain values, for any thread.
#pragma once

#include <algorithm>
#include <queue>

#include "weir/xdp/plan.h"

namespace weir {

template <class Value>
struct RankStep {
  Value start;
  PlanRank rank;
};

template <class Value>
void add_step(std::vector<RankStep<Value>>& steps, RankStep<Value> step) {
  if (steps.empty() || steps.back().rank != step.rank) steps.push_back(step);
}

// The lowest rank at every value, from zero up.
template <class Value>
std::vector<RankStep<Value>> flatten(std::vector<RankedSpan<Value>> spans) {
  using Span = RankedSpan<Value>;
  const auto starts_first = [](const Span& a, const Span& b) { return a.low < b.low; };
  if (!std::is_sorted(spans.begin(), spans.end(), starts_first))
    std::sort(spans.begin(), spans.end(), starts_first);
  const auto loses = [](const Span& a, const Span& b) { return a.rank > b.rank; };
  std::priority_queue<Span, std::vector<Span>, decltype(loses)> open;
  std::vector<RankStep<Value>> steps;
  auto next = spans.begin();
  for (Value at = 0;;) {
    while (!open.empty() && open.top().high < at) open.pop();
    for (; next != spans.end() && next->low == at; ++next) open.push(*next);
    add_step(steps, {at, open.empty() ? kNoRank : open.top().rank});
    Value last = open.empty() ? ~Value{0} : open.top().high;
    if (next != spans.end()) last = std::min<Value>(last, next->low - 1);
    if (last == ~Value{0}) return steps;
    at = last + 1;
  }
}

}  // namespace weir
