#include "weir/modules/balancer/service_command.h"

#include <fmt/core.h>
#include <netinet/in.h>

#include "weir/base/text.h"
#include "weir/modules/balancer/balancer.h"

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

std::string list_services(balance::Balancer& balancer, std::string_view name, bool as_json) {
  const std::vector<balance::ServiceReport> reports = balancer.report(name);
  if (as_json)
    return fmt::format("{{\"withdrawn\":{},\"services\":{}}}\n", balancer.is_withdrawn(),
                       balance::services_json(reports));
  return (reports.empty() ? "there are no services\n" : balance::services_text(reports, SIZE_MAX)) +
         (balancer.is_withdrawn() ? "\nwithdrawn; `weirctl service announce` draws traffic again\n" : "");
}

// False if `op` is not a change.
bool change_service(balance::Balancer& balancer, std::string_view op, const Command& command) {
  const std::string_view service = command.text("service");
  const auto backend = [&] { return balance::require_unicast_address(command.text("backend")); };
  const auto weight = [&] { return static_cast<uint32_t>(command.number("weight", balance::kMaxWeight)); };
  if (op == "add") {
    balance::BackendSpec spec{.address = backend(), .weight = command.text("weight").empty() ? 1 : weight()};
    if (!command.text("mac").empty()) spec.mac = balance::require_unicast_mac(command.text("mac"));
    balancer.add_backend(service, spec);
  } else if (op == "remove") {
    balancer.remove_backend(service, backend());
  } else if (op == "weight") {
    if (command.text("weight").empty()) throw InputError("the weight is missing");
    balancer.set_weight(service, backend(), weight());
  } else if (op == "drain" || op == "undrain") {
    balancer.set_drain(service, backend(), op == "drain");
  } else if (op == "reset") {
    balancer.reset(service);
  } else {
    return false;
  }
  return true;
}

}  // namespace

bool run_service_command(Policy& policy, const Command& command, Reply& reply) {
  command.takes({"format", "op", "service", "backend", "weight", "mac", "protocol", "from", "to"});
  balance::Balancer& balancer = policy.balancer();
  const bool as_json = command.wants_json();
  const std::string_view op = command.text("op");
  const std::string_view service = command.text("service");
  if (op == "list") {
    reply.output(list_services(balancer, service, as_json));
  } else if (op == "which") {
    const balance::Choice choice = balancer.which(service, flow_named_in(command));
    reply.output((as_json ? choice.json() : choice.text()) + '\n');
  } else if (op == "flows") {
    const uint64_t flows =
        balancer.count_flows(service, balance::require_unicast_address(command.text("backend")));
    reply.output(as_json ? fmt::format("{{\"flows\":{}}}\n", flows) : fmt::format("{}\n", flows));
  } else if (op == "withdraw" || op == "announce") {
    balancer.set_withdrawn(op == "withdraw");
  } else if (!change_service(balancer, op, command)) {
    throw InputError(
        fmt::format("op is {}; expected list, which, flows, add, remove, weight, drain, undrain, reset, "
                    "withdraw or announce",
                    quote_for_message(op)));
  } else {
    if (!balancer.takes_flows(service))
      reply.note(fmt::format("no backend of the service {} takes new flows now", quote_for_message(service)));
    return true;
  }
  return false;
}

}  // namespace weir::control
