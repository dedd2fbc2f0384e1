#include "weir/control/stats.h"

#include <fmt/core.h>

#include "weir/base/table.h"
#include "weir/base/text.h"
#include "weir/control/flow_stats.h"
#include "weir/replay/counters.h"

namespace weir::control {
namespace {

CounterOptions with_host_traffic(const PortsReport& report) {
  CounterOptions options{.host = Traffic()};
  for (const PortReport& port : report.ports) *options.host += port.host;
  return options;
}

Losses total_losses(const PortsReport& report) {
  Losses sum;
  for (const PortReport& port : report.ports) sum += port.losses;
  return sum;
}

std::string port_traffic_json(const Traffic& traffic) {
  return fmt::format(R"({{"packets":{},"bytes":{}}})", traffic.packets, traffic.bytes);
}

std::string losses_json(const Losses& losses) {
  std::string json = fmt::format(R"({{"total":{})", losses.total());
  for (const auto& [name, count] : losses.named()) json += fmt::format(R"(,"{}":{})", name, count);
  return json + "}";
}

// Such as "nic 3, tx_full 12".
std::string losses_text(const Losses& losses) {
  std::string text;
  for (const auto& [name, count] : losses.named()) {
    if (count != 0) text += fmt::format("{}{} {}", text.empty() ? "" : ", ", name, count);
  }
  return text;
}

std::string port_stats_json(const PortReport& port) {
  std::string json = fmt::format(
      R"({{"name":{},"rx":{},"tx":{},"host":{},"unfiltered":{},"standby":{},"losses":{},"queues":[)",
      json_string(port.name), port_traffic_json(port.rx), port_traffic_json(port.tx),
      port_traffic_json(port.host), port_traffic_json(port.unfiltered), port_traffic_json(port.standby),
      losses_json(port.losses));
  for (const QueueReport& queue : port.queues) {
    json +=
        fmt::format(R"({}{{"id":{},"rx":{},"tx":{},"losses":{}}})", json.back() == '[' ? "" : ",", queue.id,
                    port_traffic_json(queue.rx), port_traffic_json(queue.tx), losses_json(queue.losses));
  }
  return json + "]}";
}

}  // namespace

std::string stats_text(const Policy& policy, const PortsReport& ports, bool all_rules) {
  CounterOptions options = with_host_traffic(ports);
  if (all_rules) options.most_rules = SIZE_MAX;
  std::string counters = counters_text(policy, options);
  if (ports.ports.empty()) return counters;

  Table table({"PORT", "QUEUE", "RX PACKETS", "RX BYTES", "TX PACKETS", "TX BYTES", "LOST"}, 2);
  const auto add_row = [&](const std::string& port, const std::string& queue, const auto& counts) {
    table.add({port, queue, std::to_string(counts.rx.packets), std::to_string(counts.rx.bytes),
               std::to_string(counts.tx.packets), std::to_string(counts.tx.bytes),
               std::to_string(counts.losses.total())});
  };
  std::string remarks;
  for (const PortReport& port : ports.ports) {
    add_row(port.name, "all", port);
    for (const QueueReport& queue : port.queues) {
      if (port.queues.size() > 1) add_row("", std::to_string(queue.id), queue);
    }
    if (port.losses.total() != 0) {
      remarks += fmt::format("{}: lost, not dropped by a rule: {}\n", port.name, losses_text(port.losses));
    }
    if (port.unfiltered.packets != 0) {
      remarks += fmt::format("{}: {} packet{} went to the host unfiltered, from queues that are not bound\n",
                             port.name, port.unfiltered.packets, port.unfiltered.packets == 1 ? "" : "s");
    }
  }
  if (const uint64_t early = policy.totals().early.packets; early != 0)
    remarks += fmt::format("{} {} dropped in XDP, and never reached a queue\n", early,
                           early == 1 ? "packet was" : "packets were");
  remarks += flow_stats_text(policy);
  const BufferReport& buffers = ports.buffers;
  return fmt::format("{}\n{}{}\nbuffers: {} in all, {} free, {} receiving, {} in flight\n", counters,
                     table.text(), remarks, buffers.total, buffers.free, buffers.receiving,
                     buffers.in_flight);
}

std::string stats_json(const Policy& policy, const PortsReport& ports, bool brief) {
  CounterOptions options = with_host_traffic(ports);
  options.brief = brief;
  std::string json = "{" + counters_json(policy, options);
  const Traffic early = policy.totals().early;
  json += fmt::format(R"(,"xdp":{{"packets":{},"bytes":{},"settled":{}}})", early.packets, early.bytes,
                      policy.offload() == nullptr || policy.offload()->is_settled());
  json += flow_stats_json(policy);
  json += fmt::format(R"(,"losses":{},"ports":[)", losses_json(total_losses(ports)));
  for (const PortReport& port : ports.ports) json += (json.back() == '[' ? "" : ",") + port_stats_json(port);
  const BufferReport& buffers = ports.buffers;
  json += fmt::format("],\"buffers\":{{\"total\":{},\"free\":{},\"receiving\":{},\"in_flight\":{}}}}}\n",
                      buffers.total, buffers.free, buffers.receiving, buffers.in_flight);
  return json;
}

}  // namespace weir::control
