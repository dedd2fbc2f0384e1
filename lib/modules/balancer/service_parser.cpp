// Reads and checks the rule file's services.
#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "weir/base/amount.h"
#include "weir/base/duration.h"
#include "weir/base/regular_file.h"
#include "weir/base/text.h"
#include "weir/config/port_text.h"
#include "weir/config/section.h"
#include "weir/modules/balancer/service_text.h"
#include "weir/packet/address_text.h"
#include "weir/packet/address_words.h"
#include "weir/pipeline/argument.h"

namespace weir {
namespace {

using balance::Address;
using balance::BackendSpec;
using balance::CheckType;
using balance::Encap;
using balance::HealthSpec;
using balance::NextHop;
using balance::ServiceSpec;

template <class Read>
auto read_at_place(const Node& node, Read read) {
  const std::string_view text = node.text();
  try {
    return read(text);
  } catch (const InputError& error) {
    node.fail(error.what());
  }
}

template <class Number>
void read_service_number(const Section& section, std::string_view key, uint64_t least, uint64_t most,
                         Number& into) {
  if (const Node* node = section.find(key))
    into = static_cast<Number>(parse_action_amount(*node, key, least, most));
}

// Whether the key has the second of two values, of which the first is the default.
bool is_second_choice(const Section& section, std::string_view key, std::string_view first,
                      std::string_view second) {
  const Node* const node = section.find(key);
  return node != nullptr && parse_choice(*node, key, std::array{first, second}) == 1;
}

std::chrono::milliseconds read_service_duration(const Node& node, std::string_view key,
                                                std::chrono::milliseconds least,
                                                std::chrono::milliseconds most) {
  const std::chrono::milliseconds duration = read_at_place(node, parse_duration);
  if (duration >= least && duration <= most) return duration;
  node.fail(fmt::format("`{}` must be from {} to {}", key, print_duration(least), print_duration(most)));
}

std::string read_request_word(const Node& node, std::string_view key) {
  constexpr size_t kLongest = 1024;
  const std::string_view text = node.text();
  if (text.empty() || text.size() > kLongest ||
      std::ranges::any_of(text, [](unsigned char c) { return c <= ' ' || c > '~'; }))
    node.fail(fmt::format("`{}` takes 1 to {} ASCII characters without spaces; write others as %XX", key,
                          kLongest));
  return std::string(text);
}

void read_health_status(const Node& node, HealthSpec& health) {
  const std::string_view text = node.text();
  const size_t dash = text.find('-');
  const uint64_t lowest = parse_number(text.substr(0, dash)).value_or(0);
  const uint64_t highest = dash == text.npos ? lowest : parse_number(text.substr(dash + 1)).value_or(0);
  if (lowest < 200 || lowest > highest || highest > 599)
    node.fail("`status` takes a code from 200 to 599, or a rising range such as 200-399");
  health.lowest_status = static_cast<uint16_t>(lowest);
  health.highest_status = static_cast<uint16_t>(highest);
}

void read_health_tls(const Section& section, const std::filesystem::path& directory, HealthSpec& health) {
  constexpr size_t kLargestBundle = 16 << 20;
  if (const Node* verify = section.find("verify")) health.verify = parse_switch(*verify);
  if (health.host.find_first_of("/?#@\\%") != std::string::npos)
    section.find("host")->fail("`host` takes a name, perhaps with a port, as in www.example.org");
  const Node* const ca = section.find("ca");
  if (ca == nullptr) return;
  if (!health.verify) ca->fail("`ca` has no effect with `verify: false`");
  health.ca = absolute_file_name(directory, *ca);
  try {
    if (read_regular_file(health.ca, kLargestBundle).find("CERTIFICATE-----") == Bytes::npos)
      throw InputError("holds no certificate in PEM");
  } catch (const InputError& error) {
    ca->fail(fmt::format("{} {}", printable(health.ca), error.what()));
  }
}

HealthSpec read_health(const Node& node, const std::filesystem::path& directory) {
  using namespace std::chrono_literals;
  const Section section(
      node, "a health check",
      {"type", "port", "path", "host", "status", "ca", "verify", "interval", "timeout", "rise", "fall"});
  HealthSpec health{.type = static_cast<CheckType>(
                        parse_choice(section.require("type", "http"), "type", balance::kCheckTypeNames))};
  health.port = static_cast<uint16_t>(parse_action_number(section.require("port", "80"), "port", 1, 65535));
  for (const std::string_view key : {"path", "host", "status"}) {
    if (health.type == CheckType::Tcp && section.find(key) != nullptr)
      section.find(key)->fail(fmt::format("`{}` needs `type: http`", key));
  }
  for (const std::string_view key : {"ca", "verify"}) {
    if (health.type != CheckType::Https && section.find(key) != nullptr)
      section.find(key)->fail(fmt::format("`{}` needs `type: https`", key));
  }
  if (const Node* path = section.find("path")) {
    health.path = read_request_word(*path, "path");
    if (!health.path.starts_with('/')) path->fail("`path` must begin with a slash, as in /healthz");
  }
  if (const Node* host = section.find("host")) health.host = read_request_word(*host, "host");
  if (health.type == CheckType::Https) read_health_tls(section, directory, health);
  if (const Node* status = section.find("status")) read_health_status(*status, health);
  if (const Node* interval = section.find("interval"))
    health.interval_ms = read_service_duration(*interval, "interval", 10ms, 1h).count();
  if (const Node* timeout = section.find("timeout"))
    health.timeout_ms = read_service_duration(*timeout, "timeout", 10ms, 1min).count();
  read_service_number(section, "rise", 1, 100, health.rise);
  read_service_number(section, "fall", 1, 100, health.fall);
  return health;
}

BackendSpec read_backend(const Node& node) {
  if (node.kind() == Node::Kind::Scalar)
    return {.address = read_at_place(node, balance::require_unicast_address)};
  const Section section(node, "a backend", {"address", "weight", "mac", "drain", "local"});
  BackendSpec backend{
      .address = read_at_place(section.require("address", "198.51.100.1"), balance::require_unicast_address)};
  read_service_number(section, "weight", 0, balance::kMaxWeight, backend.weight);
  if (const Node* mac = section.find("mac")) backend.mac = read_at_place(*mac, balance::require_unicast_mac);
  if (const Node* drain = section.find("drain")) backend.drain = parse_switch(*drain);
  if (const Node* local = section.find("local")) backend.local = parse_switch(*local);
  return backend;
}

void read_backends(const Node& node, ServiceSpec& service) {
  const std::span<const Node> items = node.one_or_more();
  if (items.size() > balance::kMaxBackends)
    items[balance::kMaxBackends].fail(
        fmt::format("a service may have at most {} backends", balance::kMaxBackends));
  std::map<Address, BackendSpec> backends;
  for (const Node& item : items) {
    const BackendSpec backend = read_backend(item);
    try {
      service.require_fit(backend);
    } catch (const InputError& error) {
      item.fail(error.what());
    }
    if (!backends.emplace(backend.address, backend).second)
      item.fail(
          fmt::format("the backend {} is listed twice; give it a `weight` instead", backend.address.text()));
  }
  for (const auto& [address, backend] : backends) service.backends.push_back(backend);
}

NextHop read_next_hop(const Node& node) {
  const std::string_view text = node.text();
  if (equals_ignoring_case(text, "sender")) return {};
  if (equals_ignoring_case(text, "route")) return {.kind = NextHop::Kind::Route};
  if (Address::parse(text))
    return {.kind = NextHop::Kind::Neighbour,
            .address = read_at_place(node, balance::require_unicast_address)};
  if (parse_mac(text))
    return {.kind = NextHop::Kind::Fixed, .mac = read_at_place(node, balance::require_unicast_mac)};
  node.fail("`next_hop` cannot be " + quote_for_message(text) +
            "; expected sender, route, an IP address or a MAC address");
}

// An address or a prefix, and the number of bits behind the prefix.
std::pair<Address, uint8_t> parse_outer_source(std::string_view text) {
  const size_t slash = text.find('/');
  const Address source = balance::require_unicast_address(text.substr(0, slash));
  if (slash == std::string_view::npos) return {source, 0};
  const unsigned bits = source.ipv6 ? 128 : 32;
  const std::optional<uint64_t> length = parse_amount(text.substr(slash + 1));
  if (!length || *length < 8 || *length > bits)
    throw InputError(fmt::format("{}: expected a prefix length from 8 to {}", quote_for_message(text), bits));
  if (*length < bits && address_number(source.words, source.ipv6) << (128 - bits + *length) != 0)
    throw InputError(quote_for_message(text) +
                     " has bits set behind its prefix; write the network's address");
  return {source, bits - *length};
}

void read_encapsulation(const Section& section, ServiceSpec& service) {
  if (const Node* encap = section.find("encap"))
    service.encap = static_cast<Encap>(parse_choice(*encap, "encap", balance::kEncapNames));
  if (const Node* port = section.find("port"); port != nullptr && service.encap != Encap::Gue)
    port->fail("`port` is the UDP port of `encap: gue`; the ports that are balanced go in a rule's match");
  if (service.encap == Encap::Mac) {
    for (const std::string_view key : {"source", "next_hop", "mtu", "icmp_rate"}) {
      if (const Node* node = section.find(key))
        node->fail(fmt::format("`{}` is for tunnels, and `encap: mac` sends straight to each backend", key));
    }
    return;
  }
  for (const Node& item : section.require("source", "198.51.100.254").one_or_more()) {
    const auto [source, host_bits] = read_at_place(item, parse_outer_source);
    service.source_host_bits[source.ipv6 ? 1 : 0] = host_bits;
    if (service.source_for(source) != nullptr) item.fail("`source` takes at most one address of each family");
    service.sources.push_back(source);
  }
  std::ranges::sort(service.sources);
  if (const Node* hop = section.find("next_hop")) service.next_hop = read_next_hop(*hop);
  read_service_number(section, "port", 1, 65535, service.gue_port);
  read_service_number(section, "mtu", 576, 65535, service.mtu);
  read_service_number(section, "icmp_rate", 0, 1'000'000, service.icmp_rate);
}

bool is_prime_size(uint32_t number) {
  for (uint32_t factor = 2; factor * factor <= number; ++factor) {
    if (number % factor == 0) return false;
  }
  return true;
}

void read_table_size(const Section& section, ServiceSpec& service) {
  constexpr uint32_t kLargestPrime = 1'048'583;
  read_service_number(section, "table_size", 251, kLargestPrime, service.table_size);
  uint32_t prime = service.table_size;
  while (!is_prime_size(prime)) ++prime;
  if (prime != service.table_size)
    section.find("table_size")->fail(fmt::format("`table_size` must be a prime, such as {}", prime));
  if (service.backends.size() > prime)
    section.find("table_size")->fail("`table_size` must be well above the number of backends");
}

}  // namespace

balance::BalancerSettings read_balancer_settings(const Node& node) {
  using namespace std::chrono_literals;
  const Section section(node, "balancer", {"key", "flows", "announce_iface", "announce_table", "linger"});
  balance::BalancerSettings settings;
  if (const Node* key = section.find("key")) settings.key = key->text();
  read_service_number(section, "flows", 8, uint64_t{1} << 27, settings.flows);
  if (const Node* iface = section.find("announce_iface")) {
    settings.signal.iface = read_request_word(*iface, "announce_iface");
    if (settings.signal.iface.size() > 15 || settings.signal.iface.find_first_of("/:%") != std::string::npos)
      iface->fail("`announce_iface` takes a name for a new interface: up to 15 characters, without / : or %");
  }
  read_service_number(section, "announce_table", 1, INT32_MAX, settings.signal.table);
  if (settings.signal.table >= 253 && settings.signal.table <= 255)
    section.find("announce_table")
        ->fail("the kernel routes by the tables 253 to 255; choose one that nothing uses");
  if (const Node* linger = section.find("linger"))
    settings.signal.linger = read_service_duration(*linger, "linger", 1ms, 1min);
  return settings;
}

std::span<const Member> service_declarations(const Node& services) {
  const std::span<const Member> all = services.members();
  if (all.size() > balance::kMaxServices)
    all[balance::kMaxServices].key.fail(
        fmt::format("a file may have at most {} services", balance::kMaxServices));
  return all;
}

ServiceSpec read_service(const Member& declaration, const std::filesystem::path& directory) {
  ServiceSpec service{.name = std::string(parse_name(declaration.key, "service"))};
  const Section section(
      declaration.value, "a service",
      {"backends", "encap", "source", "port", "next_hop", "mtu", "icmp_rate", "table_size", "hash",
       "fragments", "no_backend", "tcp_timeout", "udp_timeout", "health", "announce"});
  read_encapsulation(section, service);
  read_backends(section.require("backends", "[{address: 198.51.100.1}]"), service);
  read_table_size(section, service);
  service.hash_ports = !is_second_choice(section, "hash", "flow", "addresses");
  service.drop_fragments = is_second_choice(section, "fragments", "hash", "drop");
  service.pass_without_backend = is_second_choice(section, "no_backend", "drop", "pass");
  for (const auto& [key, timeout] :
       {std::pair("tcp_timeout", &service.tcp_timeout), std::pair("udp_timeout", &service.udp_timeout)}) {
    if (const Node* node = section.find(key)) {
      *timeout = std::chrono::ceil<std::chrono::seconds>(
          read_service_duration(*node, key, std::chrono::seconds(1), balance::kLongestFlowTimeout));
    }
  }
  if (const Node* health = section.find("health")) service.health = read_health(*health, directory);
  if (const Node* announce = section.find("announce")) {
    std::set<Address> addresses;
    for (const Node& item : announce->one_or_more())
      addresses.insert(read_at_place(item, balance::require_unicast_address));
    service.announce.assign(addresses.begin(), addresses.end());
  }
  return service;
}

void finish_services(const Node& services, balance::BalancerSpec& spec) {
  std::sort(spec.services.begin(), spec.services.end(),
            [](const ServiceSpec& a, const ServiceSpec& b) { return a.name < b.name; });
  size_t backends = 0;
  size_t slots = 0;
  for (const ServiceSpec& service : spec.services) {
    backends += service.backends.size();
    slots += service.table_size;
  }
  if (backends > balance::kMaxBackendsInAll)
    services.fail(
        fmt::format("all services together may have at most {} backends", balance::kMaxBackendsInAll));
  if (slots > balance::kMaxSlotsInAll)
    services.fail(
        fmt::format("the `table_size` of all services together may be at most {}", balance::kMaxSlotsInAll));
}

balance::BackendEdits read_backend_edits(const Node& node) {
  const Section section(node, "a saved service", {"declared", "in_force"});
  balance::BackendEdits edits;
  for (const Node& item : section.require("declared", "[]").items())
    edits.declared.push_back(read_backend(item));
  for (const Node& item : section.require("in_force", "[]").items())
    edits.in_force.push_back(read_backend(item));
  return edits;
}

}  // namespace weir
