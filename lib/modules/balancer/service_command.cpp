#include "weir/modules/balancer/service_command.h"

#include <fmt/core.h>
#include <netinet/in.h>

#include "weir/base/text.h"
#include "weir/modules/balancer/balancer.h"
#include "weir/modules/balancer/saved_services.h"

namespace weir::control {
namespace {

// 192.0.2.1:40000 or [2001:db8::1]:40000.
std::pair<balance::Address, uint16_t> parse_flow_end(std::string_view text) {
  const size_t colon = text.rfind(':');
  std::string_view host = text.substr(0, colon);
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (bracketed) host = host.substr(1, host.size() - 2);
  const auto address = balance::Address::parse(host);
  if (address && address->ipv6 == bracketed && colon != text.npos) {
    const auto port = parse_number(text.substr(colon + 1));
    if (port && *port <= UINT16_MAX) return {*address, *port};
  }
  throw InputError(quote_for_message(text) +
                   " is not an address with a port, such as 192.0.2.1:40000 or [2001:db8::1]:40000");
}

balance::FlowQuery flow_named_in(const Command& command) {
  const std::string_view protocol = command.text("protocol");
  const auto is = [&](std::string_view name) { return equals_ignoring_case(protocol, name); };
  if (!is("tcp") && !is("udp") && !is("sctp"))
    throw InputError(
        fmt::format("the protocol is {}; expected tcp, udp or sctp", quote_for_message(protocol)));
  const auto [source, source_port] = parse_flow_end(command.text("from"));
  const auto [destination, destination_port] = parse_flow_end(command.text("to"));
  return {static_cast<uint8_t>(is("tcp")   ? IPPROTO_TCP
                               : is("udp") ? IPPROTO_UDP
                                           : IPPROTO_SCTP),
          source, source_port, destination, destination_port};
}

using balance::Balancer;

balance::Address backend_in(const Command& command) {
  return balance::require_unicast_address(command.text("backend"));
}

uint32_t weight_in(const Command& command) {
  return static_cast<uint32_t>(command.number("weight", balance::kMaxWeight));
}

std::string list_services(Balancer& balancer, const Command& command) {
  const std::vector<balance::ServiceReport> reports = balancer.report(command.text("service"));
  if (command.wants_json()) {
    Report out;
    out.add("withdrawn", balancer.is_withdrawn());
    balance::add_services(out, reports);
    return out.json();
  }
  return (reports.empty() ? "there are no services\n" : balance::services_text(reports, SIZE_MAX)) +
         (balancer.is_withdrawn() ? "\nwithdrawn; `weirctl service announce` draws traffic again\n" : "");
}

std::string show_choice(Balancer& balancer, const Command& command) {
  const balance::Choice choice = balancer.which(command.text("service"), flow_named_in(command));
  return command.wants_json() ? choice.report().json() : choice.text() + '\n';
}

std::string show_flows(Balancer& balancer, const Command& command) {
  const uint64_t flows = balancer.count_flows(command.text("service"), backend_in(command));
  return command.wants_json() ? json_line([&](JsonWriter& json) { json.field("flows", flows); })
                              : fmt::format("{}\n", flows);
}

void add_backend(Balancer& balancer, const Command& command) {
  balance::BackendSpec spec{.address = backend_in(command),
                            .weight = command.text("weight").empty() ? 1 : weight_in(command)};
  if (!command.text("mac").empty()) spec.mac = balance::require_unicast_mac(command.text("mac"));
  balancer.add_backend(command.text("service"), spec);
}

void remove_backend(Balancer& balancer, const Command& command) {
  balancer.remove_backend(command.text("service"), backend_in(command));
}

void weigh_backend(Balancer& balancer, const Command& command) {
  if (command.text("weight").empty()) throw InputError("the weight is missing");
  balancer.set_weight(command.text("service"), backend_in(command), weight_in(command));
}

void drain_backend(Balancer& balancer, const Command& command) {
  balancer.set_drain(command.text("service"), backend_in(command), command.text("op") == "drain");
}

void reset_service(Balancer& balancer, const Command& command) { balancer.reset(command.text("service")); }

std::string describe_service_change(const Command& command) {
  return describe_command(command, {"service", "backend", "weight"}, {"mac"});
}

}  // namespace

std::vector<CommandSpec> service_commands(DaemonContext& daemon) {
  Balancer& balancer = daemon.policy.part<Balancer>();
  const std::vector<std::string_view> arguments = {"format", "service",  "backend", "weight",
                                                   "mac",    "protocol", "from",    "to"};

  const auto question = [&](std::string_view op, std::string (*answer)(Balancer&, const Command&)) {
    const auto run = [&balancer, answer](const Call& call) {
      call.reply.output(answer(balancer, call.command));
    };
    return CommandSpec{"service", op, arguments, run};
  };
  const auto edit = [&](std::string_view op, void (*change)(Balancer&, const Command&)) {
    const auto run = [&daemon, &balancer, change](const Call& call) {
      const std::string_view service = call.command.text("service");
      change(balancer, call.command);
      daemon.save(
          [&](StateSink& sink) { sink.add(balance::service_entry(service, balancer.edits(service))); });
      if (!balancer.takes_flows(service))
        call.reply.note(
            fmt::format("no backend of the service {} takes new flows now", quote_for_message(service)));
    };
    return CommandSpec{.name = "service",
                       .op = op,
                       .arguments = arguments,
                       .run = run,
                       .saved = true,
                       .log = describe_service_change};
  };
  const auto signal = [&](std::string_view op, bool withdrawn) {
    const auto run = [&balancer, withdrawn](const Call& /*call*/) { balancer.set_withdrawn(withdrawn); };
    return CommandSpec{
        .name = "service", .op = op, .arguments = arguments, .run = run, .log = describe_service_change};
  };
  return {
      question("list", list_services), question("which", show_choice), question("flows", show_flows),
      edit("add", add_backend),        edit("remove", remove_backend), edit("weight", weigh_backend),
      edit("drain", drain_backend),    edit("undrain", drain_backend), edit("reset", reset_service),
      signal("withdraw", true),        signal("announce", false),
  };
}

}  // namespace weir::control
