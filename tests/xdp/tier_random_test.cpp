// Verdicts and counters with the tier and without, over random policies that keep changing.
#include <thread>

#include "tests/support/fragments.h"
#include "tests/xdp/samples.h"
#include "tests/xdp/tier_rig.h"
#include "weir/cls/flower/flower.h"
#include "weir/modules/fragments/settings.h"
#include "weir/packet/satisfiable.h"
#include "weir/replay/counters.h"

namespace weir::test {
namespace {

class RandomPolicy {
 public:
  RandomPolicy(TierRig& rig, unsigned seed) : rig_(rig), model_(seed), damage_(seed) {
    while (packets_.size() < 150) packets_.push_back(model_.packet(model_.below(2)));
    for (const char* name : {"a", "b"}) rig_.put_set(name, some_addresses());
    lay_out();
  }

  // From now on rules also rewrite and send.
  void add_rewrites() {
    for (const char* actions :
         {"dec_ttl", "swap_mac, dec_ttl", "{push_vlan: {id: 7, protocol: 802.1ad}}", "pop_vlan, pop_vlan",
          "{mark: 1}", "{set: {src_mac: '02:00:00:00:00:09', vlan_prio: 3, dscp: 46}}",
          "{set: {src_ip: 0.0.0.0, dst_port: 0}}", "{set: {dst_ip: '2001:db8::7', src_port: 7, ip_ttl: 2}}",
          "{set: {dst_ip: 10.0.0.0/8, ip_tos: 1}}", "{set: {tcp_flags: 0x10}}", "{set: {ipv6_label: 1}}",
          "{mirror: lan}"}) {
      for (const char* verdict : {"pass", "next", "tx", "{forward: lan}"})
        treatments_.push_back(treatment_of(std::string("actions: [") + actions + "], verdict: " + verdict));
    }
    drop_percent_ = 10;
  }

  // Sends each packet, and a twin that differs in one bit of its headers, in its length or in its port.
  void send_twins() {
    for (const ModelPacket& packet : packets_) {
      Bytes twin = packet.frame;
      const auto port = static_cast<PortIndex>(packet[Field::InPort].value_or(0));
      rig_.send(twin, port);
      char& byte = twin[model_.below(std::min<size_t>(twin.size(), 76))];
      if (model_.chance(80)) byte = static_cast<char>(byte ^ 1 << model_.below(8));
      if (model_.chance(20)) twin.append(model_.below(200), 'x');
      rig_.send(twin, model_.chance(10) ? 1 - port : port);
    }
  }

  void change() {
    if (model_.chance(5)) return lay_out();
    if (model_.chance(20)) return change_set(model_.chance(50) ? "a" : "b");
    std::deque<Bytes> texts;
    std::vector<Change> changes;
    for (uint64_t count = 1 + model_.below(4); count > 0; --count) {
      const std::string& stage = layout_.stages[model_.below(layout_.stages.size())].name;
      Change change{Change::Kind::Put, stage, {.name = texts.emplace_back(std::to_string(model_.below(12)))}};
      const auto old = rig_.policy.find_rule(rig_.policy.find_stage(stage).value(), change.rule.name);
      const bool only_moves = old && model_.chance(30);
      change.rule.match = texts.emplace_back(only_moves ? Bytes(old->spec.match) : match());
      change.rule.treatment =
          &treatments_[model_.chance(drop_percent_) ? 0 : model_.below(treatments_.size())];
      change.rule.priority = model_.below(4);
      if (model_.chance(25)) change.kind = Change::Kind::DeleteIfExists;
      changes.push_back(change);
    }
    rig_.commit({.changes = changes});
  }

  // Returns how many were dropped early.
  size_t send_all() {
    size_t early = 0;
    for (const ModelPacket& packet : packets_)
      early += rig_.send(packet.frame, packet[Field::InPort].value_or(0)) == "early" ? 1 : 0;
    for (int i = 0; i < 10; ++i) rig_.send(random_frame(damage_));
    return early;
  }

  void follow_fragments() {
    follows_fragments_ = true;
    lay_out();
  }

  // Sends the plain packets in fragments, and returns how many of those were dropped early.
  size_t send_in_fragments() {
    size_t early = 0;
    for (const ModelPacket& packet : packets_) {
      const Bytes& frame = packet.frame;
      const bool is_plain = holds_ipv6(frame) ? frame[20] != IPPROTO_FRAGMENT && frame[20] != IPPROTO_ROUTING
                                              : half_at(frame, 12) == 0x0800 && frame[14] == 0x45;
      if (!is_plain) continue;
      for (const Bytes& fragment : fragments_of(frame + counting_bytes(200), ++last_id_, 96))
        early += rig_.send(fragment, packet[Field::InPort].value_or(0)) == "early" ? 1 : 0;
    }
    return early;
  }

  // From now on no verdict depends on a rate, and `default` drops.
  void make_firewall() {
    treatments_.resize(6);
    for (const char* verdict : {"pass", "next"})
      treatments_.push_back(
          treatment_of(std::string("actions: [{police: {pps: 100M}}], verdict: ") + verdict));
    for (const char* action : {"{set: {dscp: 46}}", "{set: {ip_ttl: 2}}"})
      treatments_.push_back(treatment_of(std::string("actions: [") + action + "], verdict: next"));
    treatments_.insert(treatments_.end(), 3, treatment_of("verdict: pass"));
    drop_percent_ = 20;
    passing_default_percent_ = 0;
    lay_out();
  }

  // Returns how many would reach the host without the daemon. With `exactly`, that must be all that may.
  size_t expect_no_leak(bool exactly) {
    size_t passed = 0;
    for (const ModelPacket& packet : packets_) {
      const auto port = static_cast<PortIndex>(packet[Field::InPort].value_or(0));
      const bool allowed = rig_.verdict_alone(packet.frame, port) == "pass";
      const bool arrives = rig_.is_held_open(packet.frame, port);
      EXPECT_TRUE(arrives ? allowed : !allowed || !exactly) << (arrives ? "a leak" : "a loss");
      passed += arrives ? 1 : 0;
    }
    return passed;
  }

  bool chance(unsigned percent) { return model_.chance(percent); }

 private:
  const ModelPacket& any_packet() { return packets_[model_.below(packets_.size())]; }

  void lay_out() {
    layout_ = {.unmatched = {model_.chance(100 - passing_default_percent_) ? Treatment::Kind::Drop
                                                                           : Treatment::Kind::Pass},
               .flow_offload = FlowOffload::All};
    for (const char* name : {"one", "two", "three", "target"}) {
      if (name != std::string_view("target") && model_.chance(20)) continue;
      StageSpec stage{name, &flower_type()};
      if (model_.chance(20)) stage.ports = {kModelPorts[model_.below(2)]};
      if (model_.chance(20)) stage.queues = {static_cast<uint16_t>(model_.below(2))};
      stage.monitor = model_.chance(12);
      const auto place = static_cast<ptrdiff_t>(model_.below(layout_.stages.size() + 1));
      layout_.stages.insert(layout_.stages.begin() + place, stage);
    }
    // The model's own fragments overlap each other.
    layout_.settings.edit<fragments::Settings>().follow = follows_fragments_;
    rig_.commit({.layout = &layout_});
  }

  std::vector<sets::AnyRange> some_addresses() {
    std::vector<sets::AnyRange> ranges;
    while (ranges.size() < 5) {
      const ModelPacket& packet = any_packet();
      const std::optional<FieldValue> address = packet[model_.chance(50) ? Field::SrcIp : Field::DstIp];
      const FieldValue open = low_bits(model_.chance(50) ? 0 : model_.below(model_.chance(90) ? 16 : 28));
      if (address) ranges.push_back({*address & ~open, *address | open, packet.ipv6});
    }
    return ranges;
  }

  // A new list, or an edit as `weirctl set add` and `del` make.
  void change_set(const std::string& name) {
    if (model_.chance(50)) return rig_.put_set(name, some_addresses());
    const sets::Addresses region = sets::Addresses::of(some_addresses());
    sets::Catalog catalog = rig_.policy.sets();
    catalog[name] = std::make_shared<sets::AddressSet>(
        catalog[name]->with(region, model_.chance(50) ? region.view() : sets::AddressView()));
    rig_.commit({.sets = &catalog});
  }

  // On an address alone, which the XDP program has a shortcut for.
  Bytes listing() {
    const sets::AnyRange range = some_addresses().front();
    Term term{model_.chance(75) ? Field::SrcIp : Field::DstIp, Term::Form::Range, range.ipv6, range.first,
              range.last};
    if (model_.chance(40))
      term = {.field = term.field, .form = Term::Form::Name, .name = model_.chance(50) ? "a" : "b"};
    term.negated = model_.chance(10);
    Bytes encoded;
    append_term(encoded, term);
    return encoded;
  }

  Bytes match() {
    const ModelPacket& packet = any_packet();
    if (model_.chance(25)) return listing();
    std::vector<Term> terms = model_.match_around(packet, 12).terms;
    if (terms.empty() && model_.chance(90)) return match();
    // Most rules in use name one or two fields.
    while (terms.size() > 1 && model_.chance(65))
      terms.erase(terms.begin() + static_cast<ptrdiff_t>(model_.below(terms.size())));
    for (const Field field : {Field::SrcIp, Field::DstIp}) {
      if (!packet[field] || !model_.chance(12)) continue;
      const auto named = std::ranges::find(terms, field, &Term::field);
      const bool negated = named != terms.end() ? named->negated : model_.chance(25);
      terms.push_back({.field = field,
                       .form = Term::Form::Name,
                       .name = model_.chance(50) ? "a" : "b",
                       .negated = negated});
    }
    std::stable_sort(terms.begin(), terms.end(),
                     [](const Term& a, const Term& b) { return a.field < b.field; });
    Bytes encoded;
    for (const Term& term : terms) append_term(encoded, term);
    try {
      require_satisfiable(encoded);
      return encoded;
    } catch (const InputError&) {
      return match();
    }
  }

  TierRig& rig_;
  FlowerModel model_;
  std::mt19937 damage_;
  std::vector<ModelPacket> packets_;
  Layout layout_;
  bool follows_fragments_ = false;
  uint32_t last_id_ = 0;
  unsigned drop_percent_ = 55;
  unsigned passing_default_percent_ = 70;
  std::vector<Treatment> treatments_ = {
      treatment_of("verdict: drop"),
      treatment_of("verdict: pass"),
      treatment_of("verdict: next"),
      treatment_of("verdict: {goto: target}"),
      treatment_of("actions: [swap_mac], verdict: next"),
      treatment_of("actions: [swap_mac], verdict: drop"),
      treatment_of("actions: [{push_vlan: 100}], verdict: next"),
      treatment_of("actions: [pop_vlan], verdict: {goto: target}"),
      treatment_of("actions: [{sample: 2}], verdict: drop"),
      treatment_of("actions: [{sample: 2}], verdict: next"),
      treatment_of("actions: [{police: {pps: 5}}], verdict: drop"),
      treatment_of("actions: [{police: {pps: 5}}], verdict: pass"),
      treatment_of("actions: [{police: {pps: 2, per: source, sources: 4096}}, {sample: 1}], verdict: next")};
};

void expect_agreement_under_changes(unsigned first_seed, const std::optional<PlanLimits>& limits) {
  size_t early = 0;
  uint64_t passed_early = 0;
  size_t early_before_replanning = 0;
  for (unsigned seed = first_seed; seed < first_seed + 5; ++seed) {
    SCOPED_TRACE(seed);
    TierRig rig({.tier = {.limits = limits, .rest = 0, .pause_after_waiting = seed % 3 == 0 ? 1000U : 0U}});
    RandomPolicy random(rig, seed);
    if (seed % 2 == 0) rig.open_tap({.sampled = true});
    for (int step = 0; step < 80 && !testing::Test::HasFailure(); ++step) {
      random.change();
      early_before_replanning += random.send_all();
      // The next change may find a plan being copied, made or unloaded.
      while (random.chance(60)) rig.policy.maintain();
      if (random.chance(20)) {
        rig.settle();
        early += random.send_all();
      }
      rig.expect_equal_counters();
    }
    passed_early += rig.policy.totals().passed_early.packets;
  }
  EXPECT_GT(early, 200);
  EXPECT_GT(passed_early, 200);
  EXPECT_GT(early_before_replanning, 200);
}

using TierRandom = TierTest;

TEST_F(TierRandom, AgreesWithUserSpaceUnderChanges) { expect_agreement_under_changes(1, std::nullopt); }

// Only the verdicts: XDP may drop a later fragment by one rule, where its first is dropped by another.
TEST_F(TierRandom, GivesFragmentsTheWorkersVerdicts) {
  size_t early = 0;
  for (unsigned seed = 43; seed < 45; ++seed) {
    SCOPED_TRACE(seed);
    TierRig rig;
    RandomPolicy random(rig, seed);
    random.follow_fragments();
    for (int step = 0; step < 50 && !HasFailure(); ++step) {
      random.change();
      if (random.chance(50)) rig.settle();
      early += random.send_in_fragments();
    }
  }
  EXPECT_GT(early, 200);
}

TEST_F(TierRandom, StandsInForTheWorkersWithoutALeak) {
  size_t passed = 0;
  size_t exact_rounds = 0;
  for (unsigned seed = 31; seed < 37; ++seed) {
    SCOPED_TRACE(seed);
    const auto limits =
        seed == 31 ? std::optional(PlanLimits{.groups = 5, .tests = 14, .slots = 6}) : std::nullopt;
    TierRig rig({.tier = {.limits = limits, .rest = 0, .pause_after_waiting = seed % 3 == 0 ? 1000U : 0U}});
    RandomPolicy random(rig, seed);
    random.make_firewall();
    for (int step = 0; step < 60 && !HasFailure(); ++step) {
      random.change();
      passed += random.expect_no_leak(false);
      while (random.chance(60)) rig.policy.maintain();
      if (!random.chance(20)) continue;
      rig.settle();
      bool holds_all = true;
      rig.policy.offload()->forecast([&](size_t, std::string_view, const Placement& placement) {
        holds_all = holds_all && placement.why_unheld.empty();
      });
      random.expect_no_leak(holds_all);
      exact_rounds += holds_all ? 1 : 0;
    }
  }
  EXPECT_GT(passed, 1000);
  EXPECT_GT(exact_rounds, 5);
}

TEST_F(TierRandom, TheFlowTableAgreesOnVerdictsFramesAndCounters) {
  std::array<Traffic, kVerdictCount> offloaded;
  // Few policies offload every verdict, so more are drawn until each has had its turn.
  const auto lacks_one = [&] {
    return std::any_of(offloaded.begin(), offloaded.end() - 1,
                       [](const Traffic& sum) { return sum.packets <= 50; });
  };
  for (unsigned seed = 21; seed < 24 || (lacks_one() && seed < 40); ++seed) {
    SCOPED_TRACE(seed);
    TierRig rig({.flows = kEagerFlows});
    RandomPolicy random(rig, seed);
    random.add_rewrites();
    for (int step = 0; step < 40 && !HasFailure(); ++step) {
      random.change();
      if (random.chance(20)) rig.settle();
      rig.learn();
      random.send_all();
      rig.learn();
      random.send_twins();
      rig.expect_equal_counters();
    }
    const FlowReport report = rig.learn();
    for (unsigned i = 0; i < kVerdictCount; ++i) offloaded[i] += report.verdicts[i];
  }
  for (const Verdict verdict : {Verdict::Drop, Verdict::Pass, Verdict::Tx, Verdict::Forward})
    EXPECT_GT(offloaded[static_cast<unsigned>(verdict)].packets, 50) << static_cast<unsigned>(verdict);
}

TEST_F(TierRandom, AgreesWithUserSpaceWithTinyMaps) {
  expect_agreement_under_changes(
      11,
      PlanLimits{.groups = 5, .queue_classes = 3, .tests_in_match = 8, .tests = 14, .slots = 6, .spans = 24});
}

Bytes datagram_from_value(FieldValue address, bool ipv6) {
  static const Bytes blanks[] = {datagram_from("192.0.2.1"), datagram_from("2001:db8::1")};
  Bytes frame = blanks[ipv6 ? 1 : 0];
  return ipv6 ? frame.replace(22, 16, big_endian(address >> 64, 8) + big_endian(address, 8))
              : frame.replace(26, 4, big_endian(address, 4));
}

// Enough for several pages, full buckets and deep searches.
TEST_F(TierRandom, DropsJustTheAddressesOfALargeSet) {
  std::mt19937_64 random(3);
  std::vector<sets::AnyRange> ranges = {
      {0, 0, false}, {low_bits(32), low_bits(32), false}, {0, 0, true}, {low_bits(128), low_bits(128), true}};
  while (ranges.size() < 200'000) {
    const bool ipv6 = random() % 3 == 0;
    FieldValue address = (FieldValue{random()} << 64 | random()) & low_bits(ipv6 ? 128 : 32);
    if (random() % 2 == 0) address = (address & low_bits(20)) | FieldValue{0x20} << (ipv6 ? 120 : 24);
    const FieldValue open = low_bits(random() % 2 == 0 ? 0 : random() % 4);
    ranges.push_back({address & ~open, address | open, ipv6});
  }
  TierRig rig;
  rig.load("stages: [{name: edge}]");
  rig.put_set("bad", ranges);
  Bytes match;
  append_term(match, {.field = Field::SrcIp, .form = Term::Form::Name, .name = "bad"});
  const Treatment drop{Treatment::Kind::Drop};
  const Change change{Change::Kind::Add, "edge", {"listed", match, &drop}};
  rig.commit({.changes = {&change, 1}});
  rig.settle();
  for (const sets::AnyRange& range : std::span(ranges).first(4000)) {
    for (const FieldValue inside : {range.first, range.last})
      ASSERT_EQ(rig.send(datagram_from_value(inside, range.ipv6)), "early");
    for (const FieldValue beside : {range.first - 1, range.last + 1})
      ASSERT_NE(rig.send(datagram_from_value(beside, range.ipv6)), "drop");
  }
  rig.expect_equal_counters();
}

// So many that the counters lie in further pages.
TEST_F(TierRandom, EachOfVeryManyRulesCountsItsOwn) {
  constexpr uint32_t kRules = 140'000;
  TierRig rig;
  rig.load("stages: [{name: edge}]");
  const Treatment drop{Treatment::Kind::Drop};
  std::deque<Bytes> texts;
  std::vector<Change> changes;
  for (uint32_t rule = 0; rule < kRules; ++rule) {
    const Bytes& name = texts.emplace_back(std::to_string(rule));
    append_term(texts.emplace_back(), {.field = Field::SrcIp, .first = FieldValue{rule} * 3});
    changes.push_back({Change::Kind::Add, "edge", {name, texts.back(), &drop}});
  }
  rig.commit({.changes = changes});
  rig.settle();
  for (uint32_t address = 0; address < 3 * kRules; address += 211)
    ASSERT_EQ(rig.send(datagram_from_value(address, false)), address % 3 == 0 ? "early" : "pass");
  rig.expect_equal_counters();
}

// A copy of this many takes several slices, and each is followed by changes on both sides of it.
TEST_F(TierRandom, RulesThatChangeDuringTheCopyAreObeyed) {
  constexpr uint32_t kRules = 9000;
  TierRig rig({.tier = {.rest = 0, .pause_after_waiting = 1000}});
  rig.load("stages: [{name: edge}]");
  const Treatment treatments[] = {{Treatment::Kind::Drop}, {Treatment::Kind::Pass}};
  std::mt19937 random(5);
  const auto put = [&](uint32_t name, uint32_t address) {
    Bytes match;
    append_term(match, {.field = Field::SrcIp, .first = address});
    const std::string text = std::to_string(name);
    const Change change{Change::Kind::Put, "edge", {text, match, &treatments[random() % 2]}};
    rig.commit({.changes = {&change, 1}});
  };
  for (uint32_t rule = 0; rule < kRules; ++rule) put(rule, rule);
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(60);
  for (unsigned turn = 0; rig.policy.totals().early.packets == 0; ++turn) {
    ASSERT_LT(std::chrono::steady_clock::now(), deadline);
    rig.policy.maintain();
    for (int i = 0; i < 100 && turn < 8; ++i) put(random() % kRules, random() % kRules);
    for (int i = 0; i < 20; ++i) rig.send(datagram_from_value(random() % kRules, false));
  }
  for (uint32_t address = 0; address < kRules; ++address) rig.send(datagram_from_value(address, false));
  rig.settle();
  rig.expect_equal_counters();
}

TEST_F(TierRandom, NoCountIsLostWhilePlansAreSwappedUnderAFlood) {
  TierRig rig;
  rig.load("stages: [{name: edge, rules: [{name: ban, match: {src_ip: 192.0.2.1}, verdict: drop}]}]");
  const Bytes frame = datagram_from("192.0.2.1");
  std::atomic<uint64_t> sent = 0;
  {
    const auto flood = [&](const std::stop_token& stop) {
      for (; !stop.stop_requested(); ++sent) ASSERT_TRUE(rig.drops_early(frame));
    };
    const std::jthread floods[] = {std::jthread(flood), std::jthread(flood)};
    for (int swap = 0; swap < 15; ++swap) {
      rig.put("edge", "{name: other, priority: 1, match: {src_ip: 10.0.0." + std::to_string(swap) +
                          "}, verdict: drop}");
      rig.settle();
    }
  }
  const Traffic all{sent, sent * frame.size()};
  EXPECT_GT(all.packets, 0);
  EXPECT_EQ(rig.policy.find_rule(0, "ban").value().traffic, all);
  EXPECT_EQ(rig.policy.stage_traffic(0), all);
  EXPECT_EQ(rig.policy.totals().received, all);
}

}  // namespace
}  // namespace weir::test
