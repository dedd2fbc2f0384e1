#include "weir/modules/flowspec/route.h"

#include <fmt/core.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "weir/base/error.h"

namespace weir::flowspec {

std::string Actions::text() const {
  std::string out;
  const auto add = [&](const std::string& action) { out.append(out.empty() ? "" : ", ").append(action); };
  if (discards()) {
    add("discard");
  } else {
    if (bytes_per_second) add(fmt::format("rate {:.10g} bps", 8.0 * *bytes_per_second));
    if (packets_per_second) add(fmt::format("rate {:.10g} pps", double{*packets_per_second}));
    if (dscp) add(fmt::format("mark {}", *dscp));
    if (!redirect.empty()) add("redirect " + redirect);
    if (out.empty()) add("accept");
  }
  if (sample) add("sample");
  if (go_on && !discards()) add("go on");
  return out;
}

std::string route_name(ByteView nlri) {
  std::string target = "any";
  try {
    const Flow flow(nlri);
    if (const Component* destination = flow.find(ComponentType::Destination))
      target = prefix_text(*destination, flow.ipv6);
  } catch (const InputError&) {
    target = "malformed";
  }
  return fmt::format("{}{}-{:016x}", kRulePrefix, target, XXH3_64bits(nlri.data(), nlri.size()));
}

}  // namespace weir::flowspec
