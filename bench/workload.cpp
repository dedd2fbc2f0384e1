#include "bench/workload.h"

#include <fmt/core.h>
#include <netinet/in.h>

#include <algorithm>
#include <random>

#include "weir/base/error.h"
#include "weir/packet/match.h"
#include "weir/packet/match_text.h"

namespace weir::bench {
namespace {

uint32_t prefix_mask(unsigned length) { return length == 0 ? 0 : ~0U << (32 - length); }

class RuleMaker {
 public:
  RuleMaker(size_t count, uint64_t seed) : random_(seed), networks_(count / 24 + 4) {
    for (uint32_t& network : networks_) network = random_();
  }

  ClassBenchRule make(bool firewall) {
    ClassBenchRule rule;
    const bool open_source = chance(firewall ? 45 : 3);
    rule.src_length = open_source ? 0 : length();
    rule.dst_length = !open_source && chance(firewall ? 30 : 2) ? 0 : length();
    rule.src = address() & prefix_mask(rule.src_length);
    rule.dst = address() & prefix_mask(rule.dst_length);
    if (chance(10)) return rule;
    rule.protocol_mask = 0xff;
    rule.protocol = chance(5) ? IPPROTO_ICMP : chance(70) ? IPPROTO_TCP : IPPROTO_UDP;
    if (rule.protocol == IPPROTO_ICMP) return rule;
    if (chance(firewall ? 25 : 2)) choose_ports(rule.src_port_low, rule.src_port_high);
    if (chance(75)) choose_ports(rule.dst_port_low, rule.dst_port_high);
    return rule;
  }

  bool chance(unsigned percent) { return random_() % 100 < percent; }

 private:
  uint8_t length() { return chance(45) ? 32 : chance(75) ? 22 + random_() % 10 : 12 + random_() % 10; }
  uint32_t address() {
    return networks_[random_() % networks_.size()] ^ (random_() & (chance(50) ? 0xff : 0xffff));
  }

  void choose_ports(uint16_t& low, uint16_t& high) {
    constexpr uint16_t kServices[] = {22,  25,  53,  80,  110,  123,  143,  161,
                                      179, 389, 443, 993, 1433, 3306, 5432, 8080};
    if (chance(60)) {
      low = high = chance(70) ? kServices[random_() % std::size(kServices)] : random_();
    } else if (chance(50)) {
      low = 1024;
    } else {
      low = random_() % 60000;
      high = low + random_() % 1000;
    }
  }

  std::mt19937_64 random_;
  std::vector<uint32_t> networks_;
};

}  // namespace

bool has_ports(uint8_t protocol) {
  return protocol == IPPROTO_TCP || protocol == IPPROTO_UDP || protocol == IPPROTO_SCTP;
}

RuleSet load_whole_rule_set(const std::string& file) {
  std::filesystem::path name = std::filesystem::path(file).filename();
  if (name.extension() == ".gz") name = name.stem();
  RuleSet set{name.extension() == ".rules" ? name.stem() : name, read_classbench(file)};
  if (set.rules.empty()) throw InputError("there are no rules in it").in_file(file);
  return set;
}

RuleSet load_rule_set(const std::string& file) {
  RuleSet set = load_whole_rule_set(file);
  std::erase_if(set.rules, [](const ClassBenchRule& rule) { return !can_match(rule); });
  if (set.rules.empty()) throw InputError("no packet can match any of its rules").in_file(file);
  return set;
}

RuleSet generate_rule_set(RuleStyle style, size_t count, uint64_t seed) {
  constexpr const char* kNames[] = {"acl", "fw", "mixed"};
  RuleSet set{fmt::format("generated_{}_{}", kNames[static_cast<int>(style)], count)};
  RuleMaker maker(count, seed);
  for (size_t i = 0; i < count; ++i) {
    set.rules.push_back(
        maker.make(style == RuleStyle::Mixed ? maker.chance(50) : style == RuleStyle::Firewall));
  }
  // People put the narrow rules first, or the wide ones would hide them.
  std::stable_sort(set.rules.begin(), set.rules.end(), [](const ClassBenchRule& a, const ClassBenchRule& b) {
    return a.src_length + a.dst_length > b.src_length + b.dst_length;
  });
  return set;
}

std::vector<Header> make_trace(std::span<const ClassBenchRule> rules, size_t count, uint64_t seed) {
  std::mt19937_64 random(seed);
  const auto between = [&](unsigned low, unsigned high) {
    return static_cast<uint16_t>(low + random() % (high - low + 1));
  };
  std::vector<Header> trace(count);
  for (Header& header : trace) {
    const ClassBenchRule& rule = rules[random() % rules.size()];
    header.src = rule.src | (random() & ~prefix_mask(rule.src_length));
    header.dst = rule.dst | (random() & ~prefix_mask(rule.dst_length));
    header.protocol = rule.protocol_mask != 0 ? rule.protocol
                      : random() % 2 == 0     ? uint8_t{IPPROTO_TCP}
                                              : uint8_t{IPPROTO_UDP};
    header.src_port = between(rule.src_port_low, rule.src_port_high);
    header.dst_port = between(rule.dst_port_low, rule.dst_port_high);
  }
  return trace;
}

size_t linear_search(std::span<const ClassBenchRule> rules, const Header& header) {
  const auto matches = [&](const ClassBenchRule& rule) {
    if ((header.src & prefix_mask(rule.src_length)) != rule.src) return false;
    if ((header.dst & prefix_mask(rule.dst_length)) != rule.dst) return false;
    if ((header.protocol & rule.protocol_mask) != rule.protocol) return false;
    return rule.src_port_low <= header.src_port && header.src_port <= rule.src_port_high &&
           rule.dst_port_low <= header.dst_port && header.dst_port <= rule.dst_port_high;
  };
  return std::find_if(rules.begin(), rules.end(), matches) - rules.begin();
}

std::array<uint32_t, 4> widen_address(uint32_t address) {
  std::array<uint32_t, 4> words{};
  for (unsigned i = 0; i < words.size(); ++i) {
    const uint32_t so_far = address >> (24 - 8 * i);
    words[i] = so_far << 24 | (so_far + i) * 0x9e3779b1U >> 8;
  }
  return words;
}

Bytes five_tuple_match(const ClassBenchRule& rule, bool ipv6) {
  Bytes match;
  const auto append_address = [&](Field field, uint32_t address, unsigned length) {
    if (!ipv6) return append_term(match, {field, Term::Form::Masked, false, address, prefix_mask(length)});
    FieldValue value = 0;
    for (const uint32_t word : widen_address(address)) value = value << 32 | word;
    append_term(match, {field, Term::Form::Masked, true, value, ~low_bits(128 - widen_length(length))});
  };
  append_address(Field::SrcIp, rule.src, rule.src_length);
  append_address(Field::DstIp, rule.dst, rule.dst_length);
  append_term(match, {Field::IpProto, Term::Form::Masked, false, rule.protocol, rule.protocol_mask});
  append_term(match, {Field::SrcPort, Term::Form::Range, false, rule.src_port_low, rule.src_port_high});
  append_term(match, {Field::DstPort, Term::Form::Range, false, rule.dst_port_low, rule.dst_port_high});
  return match;
}

std::string stage_text(std::string_view name, std::span<const ClassBenchRule> rules,
                       std::string_view treatment) {
  std::string text = "- name: " + std::string(name) + "\n  rules:\n";
  for (size_t n = 0; n < rules.size(); ++n) {
    Bytes match;
    append_match(match, rules[n]);
    text.append("  - {name: r").append(std::to_string(n)).append(", match: ");
    text.append(print_match(match)).append(", ").append(treatment).append("}\n");
  }
  return text;
}

RuleSet exact_rule_set(size_t count) {
  std::mt19937 random(1);
  RuleSet set{"exact", std::vector<ClassBenchRule>(count)};
  for (ClassBenchRule& rule : set.rules) {
    rule.src = random();
    rule.dst = random();
    rule.src_length = rule.dst_length = 32;
    rule.src_port_low = rule.src_port_high = random();
    rule.dst_port_low = rule.dst_port_high = random();
    rule.protocol = IPPROTO_UDP;
    rule.protocol_mask = 0xff;
  }
  return set;
}

}  // namespace weir::bench
