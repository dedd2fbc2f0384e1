#include "weir/cls/sets/layers.h"

#include <tuple>

namespace weir::sets {

Flattened flatten(std::vector<Layer> layers) {
  std::stable_sort(layers.begin(), layers.end(), [](const Layer& a, const Layer& b) {
    return std::tie(a.prefix.ipv6, a.prefix.first, b.prefix.last) <
           std::tie(b.prefix.ipv6, b.prefix.first, a.prefix.last);
  });
  Flattened result;
  std::vector<const Layer*> open;  // each lies within the one before
  FieldValue next = 0;             // the first address that is not settled
  bool at_the_end = false;         // `next` has wrapped round
  const auto settle_up_to = [&](FieldValue last) {
    if (at_the_end || next > last) return;
    (open.back()->in ? result.in : result.out).append({next, last, open.back()->prefix.ipv6});
    next = last + 1;
    at_the_end = next == 0;
  };
  const auto close = [&] {
    settle_up_to(open.back()->prefix.last);
    open.pop_back();
  };
  for (const Layer& layer : layers) {
    while (!open.empty() &&
           (open.back()->prefix.ipv6 != layer.prefix.ipv6 || open.back()->prefix.last < layer.prefix.first))
      close();
    if (!open.empty() && open.back()->rank > layer.rank) continue;
    if (!open.empty() && layer.prefix.first != 0) settle_up_to(layer.prefix.first - 1);
    next = layer.prefix.first;
    open.push_back(&layer);
  }
  while (!open.empty()) close();
  return result;
}

}  // namespace weir::sets
