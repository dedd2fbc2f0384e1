// Tunnel ports. No dump says how a tunnel's packets leave, so the user describes each in a line.
#include <fmt/core.h>

#include <tuple>

#include "weir/base/text.h"
#include "weir/import/ovs/translation.h"
#include "weir/packet/address_text.h"

namespace weir::ovs {
namespace {

// In one spelling, so that equal addresses have equal text.
std::string tunnel_address(Text text) {
  if (const auto ipv4 = parse_ipv4(text.chars)) return print_ipv4(*ipv4);
  if (const auto ipv6 = parse_ipv6(text.chars)) return print_ipv6(*ipv6);
  text.fail(text.quoted() + " is not an IP address");
}

void read_tunnel_option(const Word& word, Tunnel& tunnel) {
  const auto& [key, value] = word;
  const auto pass_on = [&](std::string_view name, std::string_view text) {
    tunnel.push_options += fmt::format(", {}: {}", name, yaml_quoted(text));
  };
  if (key.is("type")) {
    if (value.chars != "vxlan" && value.chars != "geneve" && value.chars != "gre")
      value.fail("the type is vxlan, geneve or gre");
    tunnel.type = value.chars;
  } else if (key.is("local_ip")) {
    tunnel.local_ip = tunnel_address(value);
  } else if (key.is("remote_ip")) {
    tunnel.remote_ip = value.is("flow") ? "" : tunnel_address(value);
  } else if (key.is("key")) {
    tunnel.sends_key = true;
    tunnel.key = value.is("flow") ? std::nullopt : std::optional<uint32_t>(value.number(UINT32_MAX));
  } else if (key.is("via")) {
    tunnel.via = value.chars;
  } else if (key.is("dst_port")) {
    tunnel.udp_port = value.number(UINT16_MAX);
    pass_on("dst_port", std::to_string(tunnel.udp_port));
  } else if (key.is_among({"src_mac", "dst_mac"})) {
    if (!parse_mac(value.chars)) value.fail(value.quoted() + " is not a MAC address");
    pass_on(key.chars, value.chars);
  } else if (key.is("ttl")) {
    pass_on("ttl", std::to_string(value.number(UINT8_MAX)));
  } else if (key.is_among({"csum", "df_default"})) {
    pass_on(key.is("csum") ? "checksum" : "df", value.chars);
  } else if (!key.is("tunnel")) {
    key.fail("weir's tunnels have nothing like " + key.quoted());
  }
}

std::string outer_match(const Tunnel& tunnel) {
  std::string match = fmt::format("in_port: {}, eth_type: [ipv4, ipv6], dst_ip: {}", yaml_scalar(tunnel.via),
                                  yaml_quoted(tunnel.local_ip));
  if (!tunnel.remote_ip.empty()) match += ", src_ip: " + yaml_quoted(tunnel.remote_ip);
  if (tunnel.type == "gre") return match + ", ip_proto: gre";
  return match + ", ip_proto: udp, dst_port: " +
         (tunnel.udp_port != 0 ? std::to_string(tunnel.udp_port) : tunnel.type);
}

auto local_end(const Tunnel& tunnel) {
  return std::tie(tunnel.via, tunnel.local_ip, tunnel.type, tunnel.udp_port);
}

// The keys are behind the outer header, so the first stage leaves in the mark which header it took off. The
// second then finds the port, as Open vSwitch does: one with the key before one with any.
void add_key_rules(const Port& first, const std::vector<const Port*>& ports, const MarkLayout& marks,
                   DraftStage& stage) {
  const Tunnel& outer = *first.tunnel;
  const auto mark_of = [&](const Tunnel& tunnel) {
    return marks.to_write(Slot::Tunnel, {tunnel.id, UINT32_MAX});
  };
  const auto add = [&](const std::string& name, std::string_view keys, const Port* port) {
    std::string match = "mark: " + print_value(slot_of(Field::Mark), mark_of(outer));
    if (!keys.empty()) append_item(match, fmt::format("enc_key_id: {}", keys));
    stage.rules.push_back({fmt::format("{}/{}", first.name, name), match,
                           port != nullptr ? Deeds{{mark_action(mark_of(*port->tunnel))}, "next"} : Deeds{},
                           outer.at});
  };
  std::map<std::optional<uint32_t>, const Port*> by_key;
  for (const Port* port : ports) {
    const Tunnel& tunnel = *port->tunnel;
    if (local_end(tunnel) == local_end(outer) &&
        (tunnel.remote_ip.empty() || tunnel.remote_ip == outer.remote_ip))
      by_key.emplace(tunnel.key, port);
  }
  for (const auto& [key, port] : by_key) {
    if (key.value_or(0) != 0) add(std::to_string(*key), std::to_string(*key), port);
  }
  // GRE without a key counts as key 0.
  const Port* const any_key = by_key[std::nullopt];
  if (by_key.contains(0)) add("others", "1-4294967295", any_key);
  add("rest", "", by_key.contains(0) ? by_key[0] : any_key);
}

}  // namespace

void parse_tunnel(Text line, Bridge& bridge) {
  const std::vector<Word> words = split_words(line);
  for (const std::string_view key : {"type", "local_ip", "remote_ip", "via", "src_mac", "dst_mac"}) {
    if (std::none_of(words.begin(), words.end(), [&](const Word& word) { return word.key.is(key); }))
      line.fail(fmt::format("the tunnel needs {}=", key));
  }
  Tunnel tunnel{.key = 0, .id = 1, .at = line.at};
  for (const Word& word : words) read_tunnel_option(word, tunnel);
  const PortId id = bridge.find_port(words[0].value);
  if (bridge.ports[id].tunnel) line.fail("this tunnel is described twice");
  for (const Port& port : bridge.ports) tunnel.id += port.tunnel ? 1 : 0;
  bridge.ports[id].tunnel = std::move(tunnel);
}

std::vector<DraftStage> tunnel_stages(const Bridge& bridge, const MarkLayout& marks) {
  std::vector<const Port*> ports;
  for (const Port& port : bridge.ports) {
    if (port.tunnel) ports.push_back(&port);
  }
  if (ports.empty()) return {};
  std::stable_partition(ports.begin(), ports.end(),
                        [](const Port* port) { return !port->tunnel->remote_ip.empty(); });

  DraftStage unwrap{"tunnels"};
  DraftStage keys{"tunnels/keys"};
  for (const Port* port : ports) {
    const Tunnel& tunnel = *port->tunnel;
    if (std::any_of(bridge.ports.begin(), bridge.ports.end(),
                    [&](const Port& other) { return other.name == tunnel.via; }))
      throw InputError("`via` names a port of this bridge; it must be the interface that has local_ip",
                       tunnel.at);
    if (std::find(unwrap.ports.begin(), unwrap.ports.end(), tunnel.via) == unwrap.ports.end())
      unwrap.ports.push_back(tunnel.via);
    const std::string match = outer_match(tunnel);
    if (std::any_of(unwrap.rules.begin(), unwrap.rules.end(),
                    [&](const DraftRule& rule) { return rule.match == match; }))
      continue;
    const Deeds deeds{{fmt::format("{{pop_tunnel: {}}}", tunnel.type),
                       mark_action(marks.to_write(Slot::Tunnel, {tunnel.id, UINT32_MAX}))},
                      "next"};
    unwrap.rules.push_back({port->name, match, deeds, tunnel.at});
    add_key_rules(*port, ports, marks, keys);
  }
  unwrap.rules.push_back({"for the host", "", {.verdict = "pass"}});
  keys.ports = unwrap.ports;
  return {unwrap, keys};
}

}  // namespace weir::ovs
