#include "weir/modules/conntrack/connection_report.h"

#include <fmt/core.h>

#include "weir/modules/conntrack/connections.h"

namespace weir {
namespace {

std::string_view ct_state_name(uint32_t state) {
  if ((state & ct::kInvalid) != 0) return "invalid";
  if ((state & ct::kNew) != 0) return "new";
  return (state & ct::kRelated) != 0 ? "related" : "established";
}

}  // namespace

std::string connection_figures_text(const Policy& policy) {
  if (policy.connections() == nullptr) return {};
  const conntrack::Figures now = policy.connections()->figures();
  return fmt::format(
      "\nconnections: {} of {}, and {} of them new, with a budget of {}\n"
      "  {} created, {} expired, {} evicted while new, {} flushed\n",
      now.connections, now.size, now.unconfirmed, now.budget, now.created, now.expired, now.evicted,
      now.flushed);
}

std::string connection_figures_json(const Policy& policy) {
  if (policy.connections() == nullptr) return {};
  const conntrack::Figures now = policy.connections()->figures();
  return fmt::format(R"(,"conntrack":{{"connections":{},"size":{},"new":{},"budget":{},"created":{},)"
                     R"("expired":{},"evicted":{},"flushed":{},"memory_bytes":{}}})",
                     now.connections, now.size, now.unconfirmed, now.budget, now.created, now.expired,
                     now.evicted, now.flushed, now.memory_bytes);
}

std::string trial_connections_text(const Policy& policy) {
  std::string out;
  if (policy.connections() == nullptr) return out;
  for (const conntrack::Passage& passage : policy.connections()->trial_tracker().passages()) {
    out += fmt::format("connection: {}{}", ct_state_name(passage.state),
                       (passage.state & ct::kReply) != 0 ? ", reply" : "");
    if (passage.leaving != passage.reading.tuple) out += ", translated to " + print_tuple(passage.leaving);
    out += '\n';
  }
  return out;
}

std::string trial_connections_json(const Policy& policy) {
  if (policy.connections() == nullptr) return {};
  std::string out = R"(,"connections":[)";
  for (const conntrack::Passage& passage : policy.connections()->trial_tracker().passages()) {
    out += fmt::format(R"({}{{"ct_state":"{}","reply":{},"translated":{}}})", out.back() == '[' ? "" : ",",
                       ct_state_name(passage.state), (passage.state & ct::kReply) != 0,
                       passage.leaving != passage.reading.tuple ? tuple_json(passage.leaving) : "null");
  }
  return out + ']';
}

}  // namespace weir
