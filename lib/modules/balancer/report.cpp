#include "weir/modules/balancer/report.h"

#include <fmt/core.h>

#include <algorithm>

#include "weir/base/table.h"

namespace weir::balance {
namespace {

void add_backend_figures(Report& out, const BackendReport& backend, bool only_metrics) {
  out.label("backend", backend.address);
  out.info(Metric::gauge("backend_state", "1 for the state that it is in.")).label("state", backend.state);
  if (!only_metrics) {
    out.add("address", backend.address);
    out.add("state", backend.state);
    out.add("drain", backend.drain);
    out.add("local", backend.local);
    out.add("edited", backend.edited);
  }
  out.add("weight", backend.weight, Metric::gauge("backend_weight", "Its weight."));
  if (!only_metrics) {
    out.add("slots", backend.slots);
    out.add("mac", null_if_empty(backend.mac));
    out.add("failure", null_if_empty(backend.failure));
    out.add("flows", backend.flows);
  }
  out.add_traffic(backend.sent, Metric::counter("backend_{}_total", "Sent to the backend."));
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

void add_services(Report& into, std::span<const ServiceReport> services, bool only_metrics) {
  Report& list = into.list("services");
  for (const ServiceReport& service : services) {
    Report& out = list.object().label("service", service.name);
    out.add("name", service.name);
    out.add("encap", service.encap);
    out.add("fingerprint", service.fingerprint);
    out.add("table_size", service.table_size);
    out.add("ready", service.ready, Metric::gauge("service_ready", "1 if the service is ready."));
    out.add("announced", service.announced, Metric::gauge("service_announced", "1 while it is announced."));
    out.add("untracked", service.untracked,
            Metric::counter("service_untracked_packets_total", "Packets that found the flow table full."));
    out.add("no_backend", service.no_backend,
            Metric::counter("service_no_backend_packets_total", "Packets that found no backend."));
    out.add("icmp_sent", service.icmp_sent,
            Metric::counter("service_too_big_packets_total", "Packets answered as too big."));
    Report& backends = out.list("backends");
    for (const BackendReport& backend : service.backends)
      add_backend_figures(backends.object(), backend, only_metrics);
  }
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
