// Five-tuple rule sets and traces for them.
#pragma once

#include <array>
#include <compare>
#include <span>
#include <string>
#include <vector>

#include "weir/import/classbench/classbench.h"

namespace weir::bench {

struct RuleSet {
  std::string name;
  std::vector<ClassBenchRule> rules;  // the first match wins
};

// ClassBench gives ports to every protocol, ICMP too. The engine can match such five-tuples, but no packet
// has them.
RuleSet load_whole_rule_set(const std::string& file);
RuleSet load_rule_set(const std::string& file);  // only the rules that a packet can match

// Made-up rules in the manner of a router's access list (narrow addresses), a firewall (many wildcards), or
// both.
enum class RuleStyle : uint8_t { AccessList, Firewall, Mixed };
RuleSet generate_rule_set(RuleStyle style, size_t count, uint64_t seed);

struct Header {
  uint32_t src;
  uint32_t dst;
  uint16_t src_port;
  uint16_t dst_port;
  uint8_t protocol;
  auto operator<=>(const Header&) const = default;
};

bool has_ports(uint8_t protocol);

// Each header is a random point inside a rule chosen at random, so no cache can help.
std::vector<Header> make_trace(std::span<const ClassBenchRule> rules, size_t count, uint64_t seed);

// The index of the first rule that matches, or rules.size().
size_t linear_search(std::span<const ClassBenchRule> rules, const Header& header);

// The same policy in IPv6: each byte of an address becomes 32 bits that begin with it, so prefixes nest as
// before.
std::array<uint32_t, 4> widen_address(uint32_t address);
constexpr unsigned widen_length(unsigned length) { return length / 8 * 32 + length % 8; }

// The rule as a plain five-tuple, with its ports whatever its protocol.
Bytes five_tuple_match(const ClassBenchRule& rule, bool ipv6);

// An entry of `stages` whose rules all end in `treatment`, such as "verdict: drop".
std::string stage_text(std::string_view name, std::span<const ClassBenchRule> rules,
                       std::string_view treatment);

// Each matches one UDP five-tuple.
RuleSet exact_rule_set(size_t count);

}  // namespace weir::bench
