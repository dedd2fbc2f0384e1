#include "weir/control/status.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "weir/base/duration.h"
#include "weir/base/table.h"
#include "weir/base/text.h"
#include "weir/config/rule_text.h"
#include "weir/control/saver.h"
#include "weir/control/stage_summary.h"

namespace weir::control {
namespace {

std::chrono::milliseconds time_between(Deadline from, Deadline to) {
  return std::max(std::chrono::ceil<std::chrono::milliseconds>(to - from), std::chrono::milliseconds(0));
}

// Null if the server runs without drivers.
const PortReport* report_on(const DaemonState& state, const std::string& name) {
  const std::vector<PortReport>& ports = state.ports.ports;
  const auto found =
      std::find_if(ports.begin(), ports.end(), [&](const PortReport& port) { return port.name == name; });
  return found == ports.end() ? nullptr : &*found;
}

std::string queue_list(const std::vector<QueueReport>& queues) {
  std::string list;
  for (const QueueReport& queue : queues)
    list += fmt::format("{}{}@{}", list.empty() ? "" : " ", queue.id, queue.lcore);
  return list;
}

std::string port_table(const DaemonState& state) {
  Table table({"PORT", "INTERFACE", "DRIVER", "MODE", "LINK", "MTU", "QUEUE@LCORE"}, 7);
  std::string faults;
  for (const PortReport& port : state.ports.ports) {
    const char* const link = port.gone ? "GONE" : port.link_up ? "up" : "DOWN";
    table.add({port.name, port.iface + port.device, port.driver, port.mode, link, std::to_string(port.mtu),
               port.members.empty() ? queue_list(port.queues) : ""});
    for (const MemberReport& member : port.members) {
      const char* const use = !member.link_up ? "DOWN" : member.active ? "up" : "standby";
      table.add({"", "  " + member.iface, member.driver, member.mode, use, "", queue_list(member.queues)});
    }
    for (const std::string& fault : port.faults)
      faults += fmt::format("FAULT: port {}: {}\n", port.name, fault);
  }
  return table.text() + faults;
}

void add_queue_status(Report& out, const std::vector<QueueReport>& queues) {
  Report& list = out.list("queues");
  for (const QueueReport& queue : queues) {
    Report& item = list.object();
    item.add("id", queue.id);
    item.add("lcore", queue.lcore);
    item.add("stuck", queue.stuck);
    item.add("tx_waiting", queue.tx_waiting);
  }
}

void add_member_status(Report& out, const MemberReport& member) {
  Traffic rx;
  Traffic tx;
  for (const QueueReport& queue : member.queues) {
    rx += queue.rx;
    tx += queue.tx;
  }
  out.add("iface", member.iface);
  out.add("driver", member.driver);
  out.add("mode", member.mode);
  out.add("link_up", member.link_up);
  out.add("active", member.active);
  out.add("rx", rx);
  out.add("tx", tx);
  add_queue_status(out, member.queues);
}

// `port` is null if the server runs without drivers.
void add_port_status(Report& out, const std::string& name, const PortReport* port) {
  out.label("port", name).add("name", name);
  if (port == nullptr) return;
  out.info(Metric::gauge("port_info", "How the port is bound."))
      .label("iface", port->iface)
      .label("device", port->device)
      .label("driver", port->driver)
      .label("mode", port->mode);
  out.add(port->iface.empty() ? "device" : "iface", port->iface + port->device);
  out.add("driver", port->driver);
  out.add("mode", port->mode);
  out.add("link_up", port->link_up, Metric::gauge("port_up", "1 if the link is up."));
  out.add("gone", port->gone, Metric::gauge("port_gone", "1 if the interface was deleted."));
  out.add("mtu", port->mtu);
  out.add("numa_node", port->numa_node >= 0 ? std::optional(port->numa_node) : std::nullopt);
  add_queue_status(out, port->queues);
  out.add("carrier_losses", port->carrier_losses,
          Metric::counter("port_carrier_losses_total", "How often the link, or a member's, went down."));
  out.add("tx_stalls", port->tx_stalls,
          Metric::counter("port_tx_stalls_total", "How often a queue got stuck."));
  Report& members = out.list("members");
  for (const MemberReport& member : port->members) add_member_status(members.object(), member);
  Report& faults = out.list("faults");
  for (const std::string& fault : port->faults) faults.add({}, fault);
}

std::string hung_lcore_list(const PortsReport& ports) {
  std::string list;
  for (const unsigned lcore : ports.hung_lcores)
    list.append(list.empty() ? "" : ",").append(std::to_string(lcore));
  return list;
}

std::string_view on_exit_name(const DaemonState& state) {
  return kOnExitNames[static_cast<unsigned>(state.reloader.settings().control.run.on_exit)];
}

}  // namespace

std::string describe_hung_workers(const PortsReport& ports) {
  if (ports.hung_lcores.empty()) return {};
  return (ports.hung_lcores.size() == 1 ? "a worker has stopped polling, on lcore "
                                        : "workers have stopped polling, on lcores ") +
         hung_lcore_list(ports);
}

std::string status_text(const DaemonState& state) {
  const Deadline now = std::chrono::steady_clock::now();
  const Policy& policy = state.policy;
  std::string text =
      fmt::format("weir {} is running: pid {}, up {}\nrule file:   {}\npolicy:      version {}, default {}\n",
                  WEIR_VERSION, getpid(), print_duration(time_between(state.started, now)),
                  printable(shown_name(state.reloader.settings().file)), policy.version(),
                  print_verdict(policy.layout().unmatched));
  if (state.saver != nullptr) text += state.saver->text(false);
  text += fmt::format("on exit:     {}\n", on_exit_name(state));
  if (!state.ports.hung_lcores.empty()) text += "HUNG:        " + describe_hung_workers(state.ports) + "\n";
  for (const auto& part : state.parts) text += part->status_text();
  if (!state.reloader.last_event().empty()) text += "last event:  " + state.reloader.last_event() + "\n";
  if (const std::optional<Deadline> time = state.reloader.roll_back_at()) {
    text += fmt::format("UNCONFIRMED: rolls back in {} unless you run `weirctl confirm`\n",
                        print_duration(time_between(now, *time)));
  }
  if (state.congested) {
    text += fmt::format("CONGESTED:   a worker has stalled, so changes are held back ({} waiting)\n",
                        state.clients.waiting);
  }
  if (!state.ports.ports.empty()) text += "\n" + port_table(state);

  const StageSummary stages = summarise_stages(policy);
  if (!stages.table.empty()) text += "\n" + stages.table;
  for (const std::string& note : stages.notes) text += note + "\n";
  return text;
}

Report status_report(const DaemonState& state) {
  const Deadline now = std::chrono::steady_clock::now();
  const Policy& policy = state.policy;
  const std::optional<Deadline> roll_back = state.reloader.roll_back_at();
  Report out;
  out.add("version", WEIR_VERSION);
  out.info(Metric::gauge("build_info", "The version of weir.")).label("version", WEIR_VERSION);
  out.add("pid", getpid());
  out.add("uptime_ms", time_between(state.started, now),
          Metric::gauge("uptime_seconds", "Time since the start."));
  out.add("rule_file", shown_name(state.reloader.settings().file));
  out.add("policy_version", policy.version(), Metric::gauge("policy_version", "Rises with every commit."));
  out.add("last_event", null_if_empty(state.reloader.last_event()));
  out.add("roll_back_in_ms", roll_back ? std::optional(time_between(now, *roll_back)) : std::nullopt,
          Metric::gauge("roll_back_seconds", "Time left to confirm an apply; absent if none is waiting."));
  out.add("congested", state.congested,
          Metric::gauge("congested", "1 while a stalled worker holds changes back."));
  out.add("retired_bytes", policy.retired_bytes());
  out.add("clients", state.clients.connected,
          Metric::gauge("control_clients", "Connections to the control socket."));
  out.add("clients_waiting", state.clients.waiting);

  Report& ports = out.list("ports");
  for (const std::string& name : policy.ports())
    add_port_status(ports.object(), name, report_on(state, name));
  state.saver != nullptr ? out.add("state", state.saver->report(false)) : out.add("state", std::nullopt);
  for (const auto& part : state.parts) part->add_status(out);
  out.add("on_exit", on_exit_name(state));
  Report& hung = out.list("hung_lcores");
  for (const unsigned lcore : state.ports.hung_lcores) hung.add({}, lcore);

  add_stage_summaries(out.list("stages"), policy);
  return out;
}

}  // namespace weir::control
