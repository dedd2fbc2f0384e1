#include "weir/modules/route/kernel/topology.h"

#include <linux/fib_rules.h>
#include <linux/rtnetlink.h>

#include "weir/modules/route/kernel/neighbours.h"

namespace weir::route {
namespace {

Entrance entrance_of(const KernelSetup& setup, const Link& link, const Topology::Attachment& attachment) {
  Entrance entrance;
  for (const uint32_t tag : attachment.tags) entrance.vlans = entrance.vlans << 12 | (tag & 0xfff);
  // A bridge or a bond receives in its member's place.
  const Link* receiver = &link;
  const Link* master = setup.find_link(link.master);
  for (; master != nullptr && master->kind != "vrf"; master = setup.find_link(master->master))
    receiver = master;
  entrance.mac = mac_word(receiver->address);
  entrance.link = receiver->index;
  entrance.in_vrf = master != nullptr;
  return entrance;
}

PolicyRule selectors_of(const KernelRule& rule, const KernelSetup& setup) {
  if (rule.inverted && (rule.asks_for_more || rule.unreadable)) return {};
  PolicyRule made{.inverted = rule.inverted,
                  .from = rule.from,
                  .to = rule.to,
                  .protocol = rule.protocol,
                  .first_port = {rule.source_ports.first, rule.destination_ports.first},
                  .last_port = {rule.source_ports.last, rule.destination_ports.last}};
  if (!rule.in_link.empty()) {
    const auto named = std::find_if(setup.links.begin(), setup.links.end(),
                                    [&](const Link& link) { return link.name == rule.in_link; });
    made.in_link = named != setup.links.end() ? named->index : UINT32_MAX;
  }
  made.for_all =
      !made.inverted && !made.in_link &&
      (made.from.length | made.to.length | made.protocol | made.last_port[0] | made.last_port[1]) == 0;
  return made;
}

// Without those that can never apply.
std::vector<KernelRule> rules_in_force(const KernelSetup& setup, bool ipv6) {
  std::vector<KernelRule> rules;
  std::ranges::copy_if(setup.rules, std::back_inserter(rules),
                       [&](const KernelRule& rule) { return rule.from.address.ipv6 == ipv6; });
  if (rules.empty()) {  // the kernel was built without policy routing
    return {{.action = FR_ACT_TO_TBL, .target = RT_TABLE_LOCAL},
            {.action = FR_ACT_TO_TBL, .target = RT_TABLE_MAIN}};
  }
  std::erase_if(rules, [all = rules](const KernelRule& rule) {
    const auto is_target = [&](const KernelRule& other) { return other.priority == rule.target; };
    return (rule.asks_for_more && !rule.inverted) || rule.action == FR_ACT_NOP ||
           (rule.action == FR_ACT_GOTO && std::ranges::none_of(all, is_target));
  });
  return rules;
}

}  // namespace

std::optional<Topology::Attachment> Topology::attachment_of(const Link& link) const {
  Attachment found;
  for (const Link* at = &link; at != nullptr && found.tags.size() <= 2; at = setup.find_link(at->parent)) {
    if (const auto port = std::ranges::find(port_links, at->index); port != port_links.end()) {
      found.port = static_cast<PortIndex>(port - port_links.begin());
      return found;
    }
    if (at->kind != "vlan" && at->kind != "macvlan") break;
    if (at->kind == "vlan") found.tags.insert(found.tags.begin(), at->vlan_tag);
  }
  return std::nullopt;
}

Host Topology::make_host(const std::function<const PrefixTrie&(uint32_t, bool)>& table) const {
  Host host{.port_links = port_links, .main_ipv4 = &table(RT_TABLE_MAIN, false)};
  host.entrances.resize(port_links.size());
  for (const Link& link : setup.links) {
    host.link_names.emplace_back(link.index, link.name);
    const std::optional<Attachment> attachment = attachment_of(link);
    if (!attachment) continue;
    std::vector<Entrance>& entrances = host.entrances[attachment->port];
    const bool is_port = link.index == port_links[attachment->port];
    if (is_port || link.up)
      entrances.insert(is_port ? entrances.begin() : entrances.end(), entrance_of(setup, link, *attachment));
  }
  for (const bool preferred : {true, false}) {
    for (const KernelAddress& own : setup.addresses) {
      if (own.preferred == preferred && !own.tentative && own.scope < RT_SCOPE_LINK)
        host.addresses.push_back({own.link, own.address, own.subnet});
    }
  }
  for (const bool ipv6 : {false, true}) {
    host.local[ipv6] = &table(RT_TABLE_LOCAL, ipv6);
    const std::vector<KernelRule> rules = rules_in_force(setup, ipv6);
    for (const KernelRule& rule : rules) {
      PolicyRule& made = host.rules[ipv6].emplace_back(selectors_of(rule, setup));
      made.does = PolicyRule::Does::Decide;
      if (rule.unreadable) {
        made.way = Way::Kernel;
      } else if (rule.action == FR_ACT_TO_TBL) {
        made.does = PolicyRule::Does::LookUp;
        made.table = &table(rule.target, ipv6);
        made.longest_suppressed = rule.longest_suppressed;
      } else if (rule.action == FR_ACT_GOTO) {
        made.does = PolicyRule::Does::GoTo;
        made.next_rule = std::ranges::count_if(
            rules, [&](const KernelRule& other) { return other.priority < rule.target; });
      } else if (rule.action != FR_ACT_UNREACHABLE) {
        made.way = rule.action == FR_ACT_PROHIBIT ? Way::Prohibited : Way::Blackhole;
      }
    }
  }
  return host;
}

}  // namespace weir::route
