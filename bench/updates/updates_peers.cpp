#include "bench/updates/updates_peers.h"

#include <fmt/core.h>
#include <sched.h>

#include <future>
#include <iterator>

#include "bench/ovs_daemons.h"
#include "bench/updates/updates_process.h"
#include "weir/base/error.h"

namespace weir::bench {
namespace {

using ExactRules = std::span<const ClassBenchRule>;

std::string dotted_quad(uint32_t address) {
  return fmt::format("{}.{}.{}.{}", address >> 24, address >> 16 & 255, address >> 8 & 255, address & 255);
}

// `pattern` once for each rule, with its values by name. `group` rises by one every thousand rules.
std::string line_per_rule(ExactRules rules, std::string_view pattern) {
  std::string text;
  for (size_t i = 0; i < rules.size(); ++i) {
    const ClassBenchRule& rule = rules[i];
    fmt::format_to(std::back_inserter(text), fmt::runtime(pattern), fmt::arg("index", i),
                   fmt::arg("group", 1 + i / 1000), fmt::arg("src", dotted_quad(rule.src)),
                   fmt::arg("dst", dotted_quad(rule.dst)),
                   fmt::arg("proto", rule.protocol == 6 ? "tcp" : "udp"), fmt::arg("number", rule.protocol),
                   fmt::arg("sport", rule.src_port_low), fmt::arg("dport", rule.dst_port_low));
  }
  return text;
}

double time_tc(ExactRules rules, std::string& note) {
  constexpr std::string_view kFlower =
      "filter add dev lo ingress protocol ip prio 1 flower skip_hw src_ip {src} dst_ip {dst} ip_proto "
      "{proto} "
      "src_port {sport} dst_port {dport} classid 1:1\n";
  // One list of u32 holds 2,048 filters.
  constexpr std::string_view kU32 =
      "filter add dev lo ingress protocol ip prio {group} u32 match ip src {src}/32 match ip dst {dst}/32 "
      "match ip "
      "protocol {number} 0xff match ip sport {sport} 0xffff match ip dport {dport} 0xffff classid 1:1\n";
  Child({"tc", "qdisc", "add", "dev", "lo", "clsact"}).wait();
  try {
    note = "flower filters";
    return Child({"tc", "-batch", "-"}, line_per_rule(rules, kFlower)).wait();
  } catch (const Error&) {
    note = "u32 filters, since flower was refused";
    return Child({"tc", "-batch", "-"}, line_per_rule(rules, kU32)).wait();
  }
}

double time_nft(ExactRules rules, std::string& note) {
  note = "elements of a set";
  const std::string script =
      "add table ip bench\n"
      "add set ip bench flows { type ipv4_addr . ipv4_addr . inet_proto . inet_service . inet_service; }\n"
      "add element ip bench flows {\n" +
      line_per_rule(rules, "{src} . {dst} . {number} . {sport} . {dport},\n") + "}\n";
  return Child({"nft", "-f", "-"}, script).wait();
}

double time_ovs(ExactRules rules, std::string& note) {
  note = "flows of a user-space bridge";
  const std::string flows =
      line_per_rule(rules, "{proto},nw_src={src},nw_dst={dst},tp_src={sport},tp_dst={dport},actions=drop\n");
  return OvsDaemons().run({"ovs-ofctl", "--bundle", "add-flows", "bench", "-"}, flows).seconds;
}

// Moves the calling thread, and nothing else, into a new namespace.
std::vector<PeerResult> time_peers_on_this_thread(ExactRules rules) {
  const bool isolated = unshare(CLONE_NEWNET) == 0;
  std::vector<PeerResult> results;
  for (const auto& [name, time] : {std::pair("tc -batch", &time_tc), std::pair("nft -f", &time_nft),
                                   std::pair("ovs-ofctl --bundle", &time_ovs)}) {
    PeerResult& result = results.emplace_back(PeerResult{name});
    try {
      if (!isolated) throw Error("it needs root, to make a network namespace");
      result.rules_per_second = static_cast<double>(rules.size()) / time(rules, result.note);
    } catch (const Error& error) {
      result.note = error.what();
    }
  }
  return results;
}

}  // namespace

std::vector<PeerResult> time_peers(ExactRules exact_rules) {
  return std::async(std::launch::async, time_peers_on_this_thread, exact_rules).get();
}

std::string weirctl_lines(ExactRules exact_rules) {
  return line_per_rule(
      exact_rules,
      R"({{"op":"add","stage":"edge","rule":{{"name":"r{index}","match":{{"src_ip":"{src}","dst_ip":"{dst}",)"
      R"("ip_proto":"{proto}","src_port":{sport},"dst_port":{dport}}},"verdict":"drop"}}}})"
      "\n");
}

}  // namespace weir::bench
