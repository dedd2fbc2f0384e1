// Prints services so that service_parser.cpp reads them back.
#include <fmt/core.h>

#include "weir/base/text.h"
#include "weir/modules/balancer/service_text.h"
#include "weir/packet/address_text.h"

namespace weir {
namespace {

using balance::Address;
using balance::BackendSpec;
using balance::CheckType;
using balance::Encap;
using balance::HealthSpec;
using balance::NextHop;
using balance::ServiceSpec;

std::string print_outer_sources(const ServiceSpec& service) {
  std::string out;
  for (const Address& source : service.sources) {
    const unsigned host_bits = service.source_host_bits[source.ipv6 ? 1 : 0];
    const std::string length = host_bits != 0 ? fmt::format("/{}", (source.ipv6 ? 128 : 32) - host_bits) : "";
    out += (out.empty() ? "" : ", ") + yaml_scalar(source.text() + length);
  }
  return service.sources.size() == 1 ? out : '[' + out + ']';
}

std::string print_addresses(std::span<const Address> addresses) {
  std::string out;
  for (const Address& address : addresses)
    out.append(out.empty() ? "" : ", ").append(yaml_scalar(address.text()));
  return addresses.size() == 1 ? out : '[' + out + ']';
}

std::string print_exactly(std::chrono::milliseconds duration) {
  return duration.count() % 1000 == 0 ? fmt::format("{}s", duration.count() / 1000)
                                      : fmt::format("{}ms", duration.count());
}

std::string print_health(const HealthSpec& health) {
  using std::chrono::milliseconds;
  std::string out = fmt::format("{{type: {}, port: {}",
                                balance::kCheckTypeNames[static_cast<unsigned>(health.type)], health.port);
  if (health.type != CheckType::Tcp)
    out += fmt::format(", path: {}, status: {}-{}", yaml_quoted(health.path), health.lowest_status,
                       health.highest_status);
  if (!health.host.empty()) out += ", host: " + yaml_scalar(health.host);
  if (!health.ca.empty()) out += ", ca: " + yaml_scalar(health.ca);
  if (!health.verify) out += ", verify: false";
  return out + fmt::format(", interval: {}, timeout: {}, rise: {}, fall: {}}}",
                           print_exactly(milliseconds(health.interval_ms)),
                           print_exactly(milliseconds(health.timeout_ms)), health.rise, health.fall);
}

std::string print_backend(const BackendSpec& backend) {
  return fmt::format("{{address: {}{}{}{}{}}}", yaml_scalar(backend.address.text()),
                     backend.weight != 1 ? fmt::format(", weight: {}", backend.weight) : "",
                     backend.mac ? ", mac: " + yaml_scalar(print_mac(*backend.mac)) : "",
                     backend.drain ? ", drain: true" : "", backend.local ? ", local: true" : "");
}

std::string print_service(const ServiceSpec& service) {
  const ServiceSpec usual;
  std::string out = fmt::format("  {}:\n", yaml_scalar(service.name));
  const auto add_if = [&](bool differs, std::string_view key, const auto& value) {
    if (differs) out += fmt::format("    {}: {}\n", key, value);
  };
  const NextHop& hop = service.next_hop;
  add_if(true, "encap", balance::kEncapNames[static_cast<unsigned>(service.encap)]);
  add_if(service.encap != Encap::Mac, "source", print_outer_sources(service));
  add_if(service.gue_port != usual.gue_port, "port", service.gue_port);
  add_if(hop.kind == NextHop::Kind::Route, "next_hop", "route");
  add_if(hop.kind == NextHop::Kind::Neighbour, "next_hop", yaml_scalar(hop.address.text()));
  add_if(hop.kind == NextHop::Kind::Fixed, "next_hop", yaml_scalar(print_mac(hop.mac)));
  add_if(service.mtu != usual.mtu, "mtu", service.mtu);
  add_if(service.icmp_rate != usual.icmp_rate, "icmp_rate", service.icmp_rate);
  add_if(service.table_size != usual.table_size, "table_size", service.table_size);
  add_if(!service.hash_ports, "hash", "addresses");
  add_if(service.drop_fragments, "fragments", "drop");
  add_if(service.pass_without_backend, "no_backend", "pass");
  add_if(service.tcp_timeout != usual.tcp_timeout, "tcp_timeout", print_exactly(service.tcp_timeout));
  add_if(service.udp_timeout != usual.udp_timeout, "udp_timeout", print_exactly(service.udp_timeout));
  if (service.health) add_if(true, "health", print_health(*service.health));
  add_if(!service.announce.empty(), "announce", print_addresses(service.announce));
  out += service.backends.empty() ? "    backends: []\n" : "    backends:\n";
  for (const BackendSpec& backend : service.backends)
    out += fmt::format("      - {}\n", print_backend(backend));
  return out;
}

}  // namespace

std::string print_balancer(const balance::BalancerSpec& spec) {
  std::string out;
  if (const balance::BalancerSettings& settings = spec.settings; settings != balance::BalancerSettings()) {
    out = fmt::format("balancer: {{{}flows: {}, announce_iface: {}, announce_table: {}, linger: {}}}\n",
                      settings.key.empty() ? "" : "key: " + yaml_quoted(settings.key) + ", ", settings.flows,
                      yaml_scalar(settings.signal.iface), settings.signal.table,
                      print_exactly(settings.signal.linger));
  }
  if (!spec.services.empty()) out += "services:\n";
  for (const ServiceSpec& service : spec.services) out += print_service(service);
  return out;
}

std::string print_backend_edits(const balance::BackendEdits& edits) {
  if (edits.declared.empty() && edits.in_force.empty()) return {};
  const auto list = [](std::span<const BackendSpec> backends) {
    std::string out;
    for (const BackendSpec& backend : backends)
      out.append(out.empty() ? "" : ", ").append(print_backend(backend));
    return out;
  };
  return fmt::format("{{declared: [{}], in_force: [{}]}}", list(edits.declared), list(edits.in_force));
}

}  // namespace weir
