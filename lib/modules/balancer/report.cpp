#include "weir/modules/balancer/report.h"

#include <fmt/core.h>

#include <algorithm>

#include "weir/base/table.h"
#include "weir/base/text.h"

namespace weir::balance {
namespace {

std::string text_or_null(const std::string& text) { return text.empty() ? "null" : json_string(text); }

std::string backend_json(const BackendReport& backend) {
  return fmt::format(
      R"({{"address":"{}","state":"{}","drain":{},"local":{},"edited":{},"weight":{},"slots":{},)"
      R"("mac":{},"failure":{},"flows":{},"packets":{},"bytes":{}}})",
      backend.address, backend.state, backend.drain, backend.local, backend.edited, backend.weight,
      backend.slots, text_or_null(backend.mac), text_or_null(backend.failure), backend.flows,
      backend.sent.packets, backend.sent.bytes);
}

std::string backends_text(const ServiceReport& service, size_t most) {
  Table table({"BACKEND", "STATE", "WEIGHT", "SHARE", "FLOWS", "PACKETS", "BYTES"}, 2);
  std::string remarks;
  for (const BackendReport& backend :
       std::span(service.backends).first(std::min(most, service.backends.size()))) {
    table.add({backend.address + (backend.local ? " (this host)" : ""),
               fmt::format("{}{}{}", backend.state, backend.drain && !backend.healthy ? ", drained" : "",
                           backend.edited ? " (run time)" : ""),
               std::to_string(backend.weight),
               fmt::format("{:.1f}%", 100.0 * backend.slots / service.table_size),
               std::to_string(backend.flows), std::to_string(backend.sent.packets),
               std::to_string(backend.sent.bytes)});
    if (!backend.failure.empty())
      remarks += fmt::format("{} failed its last check: {}\n", backend.address, backend.failure);
    if (backend.state == "unreachable")
      remarks += backend.address + " has no next hop with a known MAC address\n";
  }
  if (service.backends.size() > most)
    remarks += fmt::format("and {} more backends\n", service.backends.size() - most);
  return table.text() + remarks;
}

}  // namespace

std::string services_json(std::span<const ServiceReport> services) {
  std::string json = "[";
  for (const ServiceReport& service : services) {
    json += fmt::format(
        R"({}{{"name":{},"encap":"{}","fingerprint":"{}","table_size":{},"ready":{},"announced":{},)"
        R"("untracked":{},"no_backend":{},"icmp_sent":{},"backends":[)",
        json.back() == '[' ? "" : ",", json_string(service.name), service.encap, service.fingerprint,
        service.table_size, service.ready, service.announced, service.untracked, service.no_backend,
        service.icmp_sent);
    for (const BackendReport& backend : service.backends)
      json.append(json.back() == '[' ? "" : ",").append(backend_json(backend));
    json += "]}";
  }
  return json + ']';
}

std::string services_text(std::span<const ServiceReport> services, size_t most_backends) {
  std::string text;
  for (const ServiceReport& service : services) {
    text += fmt::format("{}service {}: {}, {}{}, fingerprint {}\n{}", text.empty() ? "" : "\n", service.name,
                        service.encap, service.ready ? "ready" : "not ready",
                        service.announced ? ", announced" : "", service.fingerprint,
                        backends_text(service, most_backends));
    for (const auto& [count, what] : {std::pair(service.no_backend, "packets that found no backend"),
                                      std::pair(service.untracked, "packets that found the flow table full"),
                                      std::pair(service.icmp_sent, "packets answered as too big")}) {
      if (count != 0) text += fmt::format("{}: {}\n", what, count);
    }
  }
  return text;
}

}  // namespace weir::balance
