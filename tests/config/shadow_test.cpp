#include "weir/config/shadow.h"

#include <gmock/gmock.h>

#include <random>

#include "tests/support/frame_zoo.h"
#include "tests/support/parsed_frame.h"
#include "tests/support/paths.h"
#include "tests/support/terms.h"
#include "weir/import/classbench/classbench.h"
#include "weir/packet/address_text.h"
#include "weir/packet/satisfiable.h"

namespace weir::test {
namespace {

std::vector<Shadow> shadows_among(const std::vector<Bytes>& matches) {
  std::vector<RuleSpec> rules(matches.size());
  for (size_t i = 0; i < rules.size(); ++i) rules[i].match = matches[i];
  return find_shadows(rules, {});
}

std::vector<std::string> warnings_for(const std::string& first, const std::string& second) {
  return shadow_warnings(
      parse_config("ports: [{name: p, iface: p}, {name: q, iface: q}]\nstages:\n- name: s\n  rules:\n"
                   "  - {name: a, verdict: next, " +
                       first + "}\n  - {name: b, verdict: drop, " + second + "}\n",
                   "f"));
}

bool shadows(const std::string& first, const std::string& second) {
  return !warnings_for("match: {" + first + '}', "match: {" + second + '}').empty();
}

bool contains_box(const ClassBenchRule& outer, const ClassBenchRule& inner) {
  const auto prefix = [](uint32_t a, unsigned a_length, uint32_t b, unsigned b_length) {
    return a_length <= b_length && (uint64_t{a ^ b} >> (32 - a_length)) == 0;
  };
  return prefix(outer.src, outer.src_length, inner.src, inner.src_length) &&
         prefix(outer.dst, outer.dst_length, inner.dst, inner.dst_length) &&
         outer.src_port_low <= inner.src_port_low && outer.src_port_high >= inner.src_port_high &&
         outer.dst_port_low <= inner.dst_port_low && outer.dst_port_high >= inner.dst_port_high &&
         (outer.protocol_mask == 0 || (inner.protocol_mask != 0 && outer.protocol == inner.protocol));
}

// Returns how many are shadowed.
size_t expect_same_as_all_pairs(std::vector<ClassBenchRule> boxes) {
  std::erase_if(boxes, [](const ClassBenchRule& box) { return !can_match(box); });
  std::vector<Bytes> matches(boxes.size());
  std::vector<size_t> expected;
  for (size_t i = 0; i < boxes.size(); ++i) {
    append_match(matches[i], boxes[i]);
    const auto contains_it = [&](const ClassBenchRule& earlier) { return contains_box(earlier, boxes[i]); };
    if (std::any_of(boxes.begin(), boxes.begin() + i, contains_it)) expected.push_back(i);
  }
  std::vector<size_t> found;
  for (const Shadow& shadow : shadows_among(matches)) {
    EXPECT_TRUE(shadow.by < shadow.rule && contains_box(boxes[shadow.by], boxes[shadow.rule]));
    found.push_back(shadow.rule);
  }
  EXPECT_EQ(found, expected);
  return found.size();
}

TEST(Shadow, NamesBothRulesAndGoesByPriority) {
  EXPECT_THAT(
      warnings_for("match: {}", "match: {dst_port: 1}"),
      testing::ElementsAre(testing::StartsWith("f:6:5: warning: the rule 'b' is shadowed: 'a' on line 5")));
  EXPECT_THAT(warnings_for("match: {}", "match: {dst_port: 1}, priority: 1"), testing::ElementsAre());
  EXPECT_THAT(warnings_for("match: {dst_port: 1}", "priority: 1"),
              testing::ElementsAre(testing::HasSubstr("'a' is shadowed")));
}

TEST(Shadow, SeesThroughListsMasksAndImpliedFields) {
  EXPECT_TRUE(shadows("dst_port: [15-20, 1-9, 10-16]", "dst_port: [5-18, 20]"));
  EXPECT_TRUE(shadows("src_ip: [10.0.0.0/8, 2001:db8::/32]", "src_ip: 2001:db8::1-2001:db8::9"));
  EXPECT_TRUE(shadows("src_ip: 2001:db8::/127", "src_ip: 2001:db8::1"));
  EXPECT_TRUE(shadows("tcp_flags: +syn", "tcp_flags: syn|ack"));
  EXPECT_TRUE(shadows("dst_ip: 0.0.0.0/0", "eth_type: ipv4"));
  EXPECT_FALSE(shadows("eth_type: ipv4", "dst_ip: 10.0.0.1"));  // which may be inside PPPoE
  EXPECT_TRUE(shadows("src_ip: 0.0.0.0/0", "dst_ip: 10.0.0.1"));
  EXPECT_TRUE(shadows("ip_proto: tcp", "tcp_flags: rst"));
  EXPECT_TRUE(shadows("in_port: [p, q]", "in_port: q"));

  EXPECT_FALSE(shadows("dst_port: [1-9, 11-20]", "dst_port: 5-18"));
  EXPECT_FALSE(shadows("dst_port: 0-65535", "ip_proto: tcp"));
  EXPECT_FALSE(shadows("src_ip: 0.0.0.0/0", "dst_port: 80"));
  EXPECT_FALSE(shadows("src_ip: ::/0", "src_ip: 10.0.0.1"));
  EXPECT_FALSE(shadows("vlan_id: 0-4095", "dst_port: 80"));
  EXPECT_FALSE(shadows("arp_op: 0-65535", "eth_type: arp"));
  EXPECT_FALSE(shadows("ip_proto: udp", "dst_port: 53"));
  EXPECT_FALSE(shadows("in_port: p", "in_port: q"));
}

TEST(Shadow, SeesThroughNegations) {
  EXPECT_TRUE(shadows("dst_port: {not: [80, 443]}", "dst_port: 22"));
  EXPECT_TRUE(shadows("dst_port: {not: 80}", "dst_port: {not: [80, 443]}"));
  EXPECT_TRUE(shadows("dst_port: 1024-65535", "dst_port: {not: 0-2000}"));
  EXPECT_TRUE(shadows("src_ip: {not: 10.0.0.0/8}", "src_ip: 2001:db8::1"));
  EXPECT_TRUE(shadows("ip_proto: {not: tcp}", "ip_proto: udp"));
  EXPECT_TRUE(shadows("in_port: q", "in_port: {not: p}"));
  EXPECT_TRUE(shadows("tcp_flags: {not: +syn-ack}", "tcp_flags: {not: +syn-ack}, dst_port: 1"));

  EXPECT_FALSE(shadows("dst_port: {not: 80}", "dst_port: 80"));
  EXPECT_FALSE(shadows("dst_port: 80", "dst_port: {not: 80}"));
  EXPECT_FALSE(shadows("dst_port: {not: [80, 443]}", "dst_port: {not: 80}"));
  EXPECT_FALSE(shadows("dst_port: {not: 80}", "ip_proto: icmp"));
  EXPECT_FALSE(shadows("src_ip: 0.0.0.0/0", "src_ip: {not: 10.0.0.0/8}"));
  EXPECT_FALSE(shadows("tcp_flags: {not: +syn-ack}", "tcp_flags: syn"));
  EXPECT_FALSE(shadows("in_port: {not: [p, q]}", "in_port: p"));
}

TEST(Shadow, KnowsTheIpFlagsAndLengths) {
  EXPECT_TRUE(shadows("ip_flags: frag", "ip_flags: lastfrag"));
  EXPECT_TRUE(shadows("ip_flags: df", "ip_flags: nofrag/df"));
  EXPECT_TRUE(shadows("src_ip: 0.0.0.0/0", "ip_flags: df"));
  EXPECT_TRUE(shadows("src_ip: '::/0'", "ipv6_label: 7"));
  EXPECT_TRUE(shadows("ip_len: 100-200", "ip_len: 150"));
  EXPECT_FALSE(shadows("ip_flags: lastfrag", "ip_flags: frag/nofirstfrag"));
  EXPECT_FALSE(shadows("ip_flags: df", "ip_flags: nodf, eth_type: ipv4"));
  EXPECT_FALSE(shadows("ip_flags: [nolastfrag, lastfrag/nodf]", "ip_flags: lastfrag"));
  EXPECT_FALSE(shadows("ipv6_label: 0-0xfffff", "ip_proto: tcp"));
}

TEST(Shadow, NeverClaimsARuleThatWinsSomePacket) {
  std::vector<ParsedFrame> frames;
  for (const Bytes& frame : frame_zoo()) frames.emplace_back(frame);
  std::mt19937_64 random(7);
  const auto random_match = [&] {
    Bytes match;
    for (unsigned index = 1; index < kFieldCount; ++index) {
      const bool negated = random() % 4 == 0;
      for (auto count = random() % 12 == 0 ? 1 + random() % 2 : 0; count > 0; --count) {
        std::optional<Term> term = frames[random() % frames.size()].term(static_cast<Field>(index));
        if (!term) continue;
        term->form = static_cast<Term::Form>(random() % 3);
        const FieldValue noise =
            random() % 2 == 0 ? low_bits(term->bits()) : low_bits(term->bits()) & random();
        term->second =
            term->form == Term::Form::Masked ? low_bits(term->bits()) & ~noise : term->first | noise;
        if (term->form == Term::Form::Range) term->first &= ~noise;
        term->negated = negated;
        append_term(match, on_all_bits(*term));
      }
    }
    return match;
  };
  size_t claims = 0;
  for (unsigned round = 0; round < 600; ++round) {
    std::vector<Bytes> matches;
    while (matches.size() < 12) {
      if (Bytes match = random_match(); !match.empty() && is_satisfiable(match))
        matches.push_back(std::move(match));
    }
    for (const Shadow& shadow : shadows_among(matches)) {
      ++claims;
      for (const ParsedFrame& frame : frames)
        ASSERT_TRUE(!frame.meets(matches[shadow.rule]) || frame.meets(matches[shadow.by]));
    }
  }
  EXPECT_GT(claims, 500);
}

TEST(Shadow, FindsAllThatAQuadraticSearchFindsAmongRandomFiveTuples) {
  std::mt19937 random(8);
  std::vector<ClassBenchRule> boxes(3000);
  const auto prefix = [&](uint32_t& address, uint8_t& length) {
    length = 4 + random() % 29;
    address = random() & 0xe0410103 & static_cast<uint32_t>(prefix_mask(length, 32));
  };
  for (ClassBenchRule& box : boxes) {
    prefix(box.src, box.src_length);
    prefix(box.dst, box.dst_length);
    if (random() % 2 == 0) box.src_port_low = 1024;
    box.dst_port_low = random() % 100;
    box.dst_port_high = box.dst_port_low + random() % 100;
    box.protocol_mask = random() % 4 == 0 ? 0 : 0xff;
    box.protocol = box.protocol_mask & (random() % 2 == 0 ? 6 : 17);
  }
  EXPECT_GT(expect_same_as_all_pairs(boxes), 100);
}

TEST(Shadow, FindsAllThatAQuadraticSearchFindsInClassBench) {
  WEIR_NEEDS_SHARED("classbench");
  for (const std::string name : {"acl1", "acl2", "acl3", "acl5", "fw1", "fw2", "fw4", "fw5", "ipc1"}) {
    std::vector<ClassBenchRule> boxes = read_classbench(shared_path("classbench/" + name + "_1k.rules.gz"));
    expect_same_as_all_pairs(boxes);
    // The sets put narrow rules first, so shuffling them makes shadows.
    std::shuffle(boxes.begin(), boxes.end(), std::mt19937(9));
    expect_same_as_all_pairs(boxes);
  }
}

}  // namespace
}  // namespace weir::test
