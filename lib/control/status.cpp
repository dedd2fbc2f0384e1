#include "weir/control/status.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "weir/base/duration.h"
#include "weir/base/table.h"
#include "weir/base/text.h"
#include "weir/config/rule_text.h"
#include "weir/control/saver.h"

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

std::string queues_json(const std::vector<QueueReport>& queues) {
  std::string json = "[";
  for (const QueueReport& queue : queues) {
    json += fmt::format(R"({}{{"id":{},"lcore":{},"stuck":{},"tx_waiting":{}}})",
                        json.back() == '[' ? "" : ",", queue.id, queue.lcore, queue.stuck, queue.tx_waiting);
  }
  return json + "]";
}

std::string member_json(const MemberReport& member) {
  Traffic rx;
  Traffic tx;
  for (const QueueReport& queue : member.queues) {
    rx += queue.rx;
    tx += queue.tx;
  }
  return fmt::format(
      R"({{"iface":{},"driver":{},"mode":{},"link_up":{},"active":{},"rx":{{"packets":{},"bytes":{}}},)"
      R"("tx":{{"packets":{},"bytes":{}}},"queues":{}}})",
      json_string(member.iface), json_string(member.driver), json_string(member.mode), member.link_up,
      member.active, rx.packets, rx.bytes, tx.packets, tx.bytes, queues_json(member.queues));
}

std::string port_status_json(const PortReport& port) {
  std::string json = fmt::format(
      R"(,"{}":{},"driver":{},"mode":{},"link_up":{},"gone":{},"mtu":{},"numa_node":{},"queues":{},)"
      R"("carrier_losses":{},"tx_stalls":{},"members":[)",
      port.iface.empty() ? "device" : "iface", json_string(port.iface + port.device),
      json_string(port.driver), json_string(port.mode), port.link_up, port.gone, port.mtu,
      port.numa_node < 0 ? "null" : std::to_string(port.numa_node), queues_json(port.queues),
      port.carrier_losses, port.tx_stalls);
  for (const MemberReport& member : port.members)
    json += (json.back() == '[' ? "" : ",") + member_json(member);
  json += R"(],"faults":[)";
  for (const std::string& fault : port.faults) json += (json.back() == '[' ? "" : ",") + json_string(fault);
  return json + "]";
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

// Empty unless the balancer holds back its announcements.
std::string_view withdrawal_cause(const DaemonState& state) {
  const balance::Balancer& balancer = state.policy.balancer();
  if (state.policy.layout().balancer.services.empty()) return {};
  if (balancer.is_impaired()) return "no service is announced while a worker is hung or an interface is gone";
  return balancer.is_withdrawn() ? "no service is announced until `weirctl service announce`" : "";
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
  std::string text = fmt::format(
      "weir {} is running: pid {}, up {}\nrule file:   {}\npolicy:      version {}, default {}\n",
      WEIR_VERSION, getpid(), print_duration(time_between(state.started, now)),
      shown_name(state.reloader.settings().file), policy.version(), print_verdict(policy.layout().unmatched));
  if (state.saver != nullptr) text += state.saver->text(false);
  text += fmt::format("on exit:     {}\n", on_exit_name(state));
  if (!state.ports.hung_lcores.empty()) text += "HUNG:        " + describe_hung_workers(state.ports) + "\n";
  if (const std::string_view cause = withdrawal_cause(state); !cause.empty())
    text += fmt::format("WITHDRAWN:   {}\n", cause);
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

  Table stages({"STAGE", "TYPE", "RULES"}, 2);
  for (size_t index = 0; index < policy.layout().stages.size(); ++index) {
    const StageSpec& stage = policy.layout().stages[index];
    stages.add({stage.name, std::string(stage.type->name()), std::to_string(policy.rule_count(index))});
  }
  return policy.layout().stages.empty() ? text : text + "\n" + stages.text();
}

std::string status_json(const DaemonState& state) {
  const Deadline now = std::chrono::steady_clock::now();
  const Policy& policy = state.policy;
  const std::optional<Deadline> roll_back = state.reloader.roll_back_at();
  const std::string& event = state.reloader.last_event();
  std::string json = fmt::format(
      R"({{"version":"{}","pid":{},"uptime_ms":{},"rule_file":{},"policy_version":{},"last_event":{},)"
      R"("roll_back_in_ms":{},"congested":{},"retired_bytes":{},"clients":{},"clients_waiting":{},"ports":[)",
      WEIR_VERSION, getpid(), time_between(state.started, now).count(),
      json_string(shown_name(state.reloader.settings().file)), policy.version(),
      event.empty() ? "null" : json_string(event),
      roll_back ? std::to_string(time_between(now, *roll_back).count()) : "null", state.congested,
      policy.retired_bytes(), state.clients.connected, state.clients.waiting);
  for (const std::string& name : policy.ports()) {
    const PortReport* port = report_on(state, name);
    json += fmt::format(R"({}{{"name":{}{}}})", json.back() == '[' ? "" : ",", json_string(name),
                        port != nullptr ? port_status_json(*port) : "");
  }
  json += R"(],"state":)" + (state.saver != nullptr ? state.saver->json(false) : "null");
  const std::string_view withdrawn = withdrawal_cause(state);
  json += R"(,"withdrawn":)" + (withdrawn.empty() ? "null" : json_string(withdrawn));
  json += fmt::format(R"(,"on_exit":"{}","hung_lcores":[{}],"stages":[)", on_exit_name(state),
                      hung_lcore_list(state.ports));
  for (size_t index = 0; index < policy.layout().stages.size(); ++index) {
    const StageSpec& stage = policy.layout().stages[index];
    json += fmt::format(R"({}{{"name":{},"type":{},"rules":{}}})", index == 0 ? "" : ",",
                        json_string(stage.name), json_string(stage.type->name()), policy.rule_count(index));
  }
  return json + "]}\n";
}

}  // namespace weir::control
