#include "weir/control/stats.h"

#include <fmt/core.h>

#include "weir/base/table.h"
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

void add_losses(Report& into, const Losses& losses, Metric total = {}, Metric by_cause = {}) {
  Report& out = into.object("losses");
  out.add("total", losses.total(), total);
  for (const auto& [name, count] : losses.named()) out.add(name, count, by_cause).label("cause", name);
}

// Such as "nic 3, tx_full 12".
std::string losses_text(const Losses& losses) {
  std::string text;
  for (const auto& [name, count] : losses.named()) {
    if (count != 0) text += fmt::format("{}{} {}", text.empty() ? "" : ", ", name, count);
  }
  return text;
}

void add_port_stats(Report& out, const PortReport& port) {
  out.label("port", port.name).add("name", port.name);
  out.add("rx", port.rx, Metric::counter("port_rx_{}_total", "Received by the workers."));
  out.add("tx", port.tx, Metric::counter("port_tx_{}_total", "Sent."));
  out.add("host", port.host, Metric::counter("port_host_{}_total", "Passed to the kernel by host."));
  out.add("held_passed", port.held_passed,
          Metric::counter("port_held_passed_{}_total", "Passed by XDP in place of a worker."));
  out.add("held_dropped", port.held_dropped,
          Metric::counter("port_held_dropped_{}_total", "Dropped by XDP in place of a worker."));
  out.add("unfiltered", port.unfiltered,
          Metric::counter("port_unfiltered_{}_total", "From queues that are not bound."));
  out.add("standby", port.standby,
          Metric::counter("port_standby_{}_total", "Ignored, as they came in on a bond's standby member."));
  add_losses(out, port.losses, {},
             Metric::counter("port_lost_packets_total", "Lost rather than dropped by a rule."));

  Report& queues = out.list("queues");
  for (const QueueReport& queue : port.queues) {
    Report& item = queues.object().label("queue", std::to_string(queue.id));
    item.add("id", queue.id);
    item.add("rx", queue.rx, Metric::counter("queue_rx_{}_total", "Received."));
    item.add("tx", queue.tx, Metric::counter("queue_tx_{}_total", "Sent."));
    add_losses(item, queue.losses, Metric::counter("queue_lost_packets_total", "Lost, for any cause."));
  }
}

void add_buffer_stats(Report& out, const BufferReport& buffers) {
  out.add("total", buffers.total);
  for (const auto& [state, count] :
       {std::pair("free", buffers.free), std::pair("receiving", buffers.receiving),
        std::pair("in_flight", buffers.in_flight)})
    out.add(state, count, Metric::gauge("buffers", "Packet buffers.")).label("state", state);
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
  if (const uint64_t early = policy.totals().passed_early.packets; early != 0)
    remarks += fmt::format("{} passed to the host in XDP\n",
                           early == 1 ? "1 packet was" : fmt::format("{} packets were", early));
  remarks += flow_stats_text(policy);
  const BufferReport& buffers = ports.buffers;
  return fmt::format("{}\n{}{}\nbuffers: {} in all, {} free, {} receiving, {} in flight\n", counters,
                     table.text(), remarks, buffers.total, buffers.free, buffers.receiving,
                     buffers.in_flight);
}

Report stats_report(const Policy& policy, const PortsReport& ports, bool brief) {
  CounterOptions options = with_host_traffic(ports);
  options.brief = brief;
  Report stats = counter_report(policy, options);

  const Offload* const offload = policy.offload();
  stats
      .add("xdp", policy.totals().early,
           Metric::counter("xdp_dropped_{}_total", "Dropped in XDP; part of the verdict drop."))
      .add("settled", offload == nullptr || offload->is_settled(),
           Metric::gauge("xdp_settled", "1 if XDP has caught up with the last change."));
  stats.add("xdp_passed", policy.totals().passed_early,
            Metric::counter("xdp_passed_{}_total", "Passed in XDP; part of the verdict pass."));
  if (const auto flows = offload != nullptr ? offload->flow_report() : std::nullopt)
    stats.add("xdp_flows", flow_stats_report(*flows));

  add_losses(stats, total_losses(ports));
  Report& list = stats.list("ports");
  for (const PortReport& port : ports.ports) add_port_stats(list.object(), port);
  add_buffer_stats(stats.object("buffers"), ports.buffers);
  return stats;
}

}  // namespace weir::control
