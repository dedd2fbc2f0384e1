#include "weir/config/port_text.h"

#include <fmt/core.h>
#include <net/if.h>

#include <algorithm>

#include "weir/base/text.h"
#include "weir/config/section.h"
#include "weir/packet/burst.h"
#include "weir/packet/match_text.h"

namespace weir {
namespace {

constexpr std::string_view kBarredInInterface = "/:,";

XdpMode parse_mode(const Node& node) {
  for (unsigned mode = 0; mode < std::size(kXdpModeNames); ++mode) {
    if (equals_ignoring_case(kXdpModeNames[mode], node.text())) return static_cast<XdpMode>(mode);
  }
  node.fail(
      fmt::format("unknown mode {}{}", quote_for_message(node.text()), suggest(node.text(), kXdpModeNames)));
}

// Such names end up in C strings and in DPDK's comma-separated device arguments.
bool is_device_name(std::string_view name, size_t longest, std::string_view barred) {
  const auto is_barred = [&](char c) {
    return static_cast<uint8_t>(c) <= ' ' || c == 0x7f || barred.find(c) != std::string_view::npos;
  };
  return !name.empty() && name.size() <= longest && std::none_of(name.begin(), name.end(), is_barred);
}

std::string parse_device_name(const Node& node, std::string_view what, size_t longest,
                              std::string_view barred) {
  const std::string_view name = node.text();
  if (!is_device_name(name, longest, barred)) {
    node.fail(fmt::format("{} cannot name {}: a name is 1 to {} bytes, without blanks or any of `{}`",
                          quote_for_message(name), what, longest, barred));
  }
  return std::string(name);
}

PortSpec parse_port(const Node& node) {
  constexpr size_t kLongestDeviceName = 63;
  const Section section(node, "a port", {"name", "iface", "device", "queues", "mode", "promiscuous"});
  PortSpec port;
  port.name = parse_name(section.require("name", "wan"), "port");
  if (const Node* device = section.find("device")) {
    if (section.find("iface") != nullptr) device->fail("a port has either `iface` or `device`, not both");
    if (const Node* mode = section.find("mode"))
      mode->fail("`mode` is for a port with `iface`; leave it out here");
    port.device = parse_device_name(*device, "a DPDK device", kLongestDeviceName, ",");
  } else {
    port.iface = parse_device_name(section.require("iface", "eth0"), "an interface", IF_NAMESIZE - 1,
                                   kBarredInInterface);
  }
  if (const Node* queues = section.find("queues")) port.queues = parse_queues(*queues);
  if (const Node* mode = section.find("mode")) port.mode = parse_mode(*mode);
  if (const Node* promiscuous = section.find("promiscuous")) port.promiscuous = parse_switch(*promiscuous);
  return port;
}

// Stops growing once it is past the limit.
size_t count_combinations(ByteView match) {
  size_t values[kFieldCount] = {};
  Term term;
  for (TermReader reader(match); reader.next(term);) ++values[static_cast<unsigned>(term.field)];
  size_t product = 1;
  for (const size_t count : values)
    product = std::min(product * std::max<size_t>(count, 1), kMaxHostEntries + 1);
  return product;
}

Bytes parse_host_entry(const Node& entry, std::span<const std::string> ports) {
  if (entry.kind() != Node::Kind::Scalar) {
    Bytes match;
    parse_match(entry, ports, match);
    if (const size_t note = frame_terms(match).size(); note != match.size()) {
      entry.fail(fmt::format("`host` comes before any stage, so it cannot match on {}",
                             field_info(static_cast<Field>(match[note])).name));
    }
    return match;
  }
  if (equals_ignoring_case(entry.text(), "arp")) return arp_match();
  if (equals_ignoring_case(entry.text(), "nd")) return neighbour_discovery_match();
  entry.fail(fmt::format(
      "unknown host entry {}; expected arp, nd, or a match such as {{ip_proto: tcp, dst_port: 22}}",
      quote_for_message(entry.text())));
}

Bytes match_of_terms(std::initializer_list<Term> terms) {
  Bytes match;
  for (const Term& term : terms) append_term(match, term);
  return match;
}

}  // namespace

bool is_interface_name(std::string_view name) {
  return is_device_name(name, IF_NAMESIZE - 1, kBarredInInterface) && is_utf8(name);
}

bool parse_switch(const Node& node) {
  const auto is_written = [&](std::string_view word) { return equals_ignoring_case(word, node.text()); };
  if (is_written("true") || is_written("yes") || is_written("on")) return true;
  if (is_written("false") || is_written("no") || is_written("off")) return false;
  node.fail(fmt::format("found {}; expected true or false", quote_for_message(node.text())));
}

std::vector<PortSpec> parse_ports(const Node& list) {
  std::vector<PortSpec> ports;
  for (const Node& node : list.items()) {
    if (ports.size() == kMaxPorts) node.fail(fmt::format("a file may have at most {} ports", kMaxPorts));
    PortSpec port = parse_port(node);
    for (const PortSpec& earlier : ports) {
      if (earlier.name == port.name) {
        node.find("name")->fail(
            fmt::format("there is already a port named {}", quote_for_message(port.name)));
      }
      if (earlier.iface == port.iface && earlier.device == port.device) {
        const Node& taken = *node.find(port.iface.empty() ? "device" : "iface");
        taken.fail(fmt::format("{} already belongs to the port {}", quote_for_message(taken.text()),
                               quote_for_message(earlier.name)));
      }
    }
    ports.push_back(std::move(port));
  }
  if (ports.empty())
    list.fail("the list of ports is empty; name at least one, as in {name: wan, iface: eth0}");
  return ports;
}

HostSpec parse_host(const Node& list, std::span<const std::string> ports) {
  HostSpec host;
  size_t entries = 0;
  for (const Node& entry : list.one_or_more()) {
    entries += count_combinations(host.matches.emplace_back(parse_host_entry(entry, ports)));
    if (entries > kMaxHostEntries) {
      entry.fail(
          fmt::format("host holds more than {} entries once its lists are multiplied out; use prefixes and "
                      "ranges, or rules with the verdict pass",
                      kMaxHostEntries));
    }
  }
  return host;
}

const Bytes& arp_match() {
  static const Bytes match = match_of_terms({{.field = Field::EthType, .first = 0x0806}});
  return match;
}

const Bytes& neighbour_discovery_match() {
  // From router solicitation to redirect. Only a neighbour can make a packet arrive with this hop limit (RFC
  // 4861).
  static const Bytes match =
      match_of_terms({{.field = Field::IpProto, .first = 58},
                      {.field = Field::IpTtl, .first = 255},
                      {.field = Field::IcmpType, .form = Term::Form::Range, .first = 133, .second = 137}});
  return match;
}

}  // namespace weir
