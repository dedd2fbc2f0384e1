#pragma once

#include <span>
#include <string>

#include "weir/base/node.h"

namespace weir::monitor {

// A metric, and where its figures lie in an overview.
struct Metric {
  // Behind "weir_". One that ends in "_total" is a counter, and any other a gauge. With "{}" in it, it stands
  // for two: the `packets` and the `bytes` at the path.
  std::string_view name;
  // Keys joined by slashes. "*LABEL" is every key but `total`, which becomes that label.
  // "KEY[LABEL=MEMBER,...]" is every item of a list, or the one object, labelled by its members. An object at
  // the end counts as 1, and a key that ends in "_ms" is given in seconds.
  std::string_view path;
  std::string_view help;
};

std::span<const Metric> all_metrics();

// In Prometheus's text format, version 0.0.4.
std::string prometheus_text(const Node& overview);

}  // namespace weir::monitor
