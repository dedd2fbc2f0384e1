// The stage against an interpreter that walks lists of rules one key at a time, as the kernel's u32 does.
#include <fmt/core.h>
#include <gtest/gtest.h>

#include <map>
#include <random>

#include "tests/cls/u32/rig.h"
#include "tests/support/frames.h"
#include "weir/cls/registry.h"

namespace weir::test {
namespace {

struct SlowKey {
  std::string from;
  int at = 0;
  int size = 4;
  uint32_t value = 0;
  uint32_t mask = 0;
};

struct SlowRule {
  std::string name;
  unsigned priority = 0;
  std::string table, link;
  int bucket = -1;
  int eth_type = -1;
  int tagged = -1;
  std::vector<SlowKey> keys;
  std::optional<SlowKey> hash;    // its value is the divisor
  std::optional<SlowKey> offset;  // its value is the shift
  int plus = -1;
  bool eat = false;
  bool has_verdict = true;

  std::string yaml() const {
    std::string out = fmt::format("{{name: {}, priority: {}, match: [", name, priority);
    for (const SlowKey& key : keys) {
      out += fmt::format("{{from: {}, at: {}, size: {}, value: {}, mask: {}}},", key.from, key.at, key.size,
                         key.value, key.mask);
    }
    out += "]";
    if (!table.empty()) out += ", table: " + table;
    if (bucket >= 0) out += fmt::format(", bucket: {}", bucket);
    if (eth_type >= 0) out += fmt::format(", eth_type: {}", eth_type);
    if (tagged >= 0) out += fmt::format(", tagged: {}", tagged == 1);
    if (!link.empty()) {
      out += fmt::format(", link: {}, offset: {{eat: {}", link, eat);
      if (offset)
        out += fmt::format(", at: {}, mask: {}, shift: {}", offset->at, offset->mask, offset->value);
      out += plus >= 0 ? fmt::format(", plus: {}}}", plus) : "}";
    }
    if (hash) {
      out += fmt::format(", hashkey: {{from: {}, at: {}, size: {}, mask: {}, divisor: {}}}", hash->from,
                         hash->at, hash->size, hash->mask, hash->value);
    }
    return out + (has_verdict ? ", verdict: drop}" : "}");
  }
};

// A frame, and where its maker put each header.
struct KnownFrame {
  Bytes bytes;
  int network = 14;
  int transport = -1;
  int payload = -1;
};

class Interpreter {
 public:
  Interpreter(const std::vector<SlowRule>& rules, const KnownFrame& frame) : rules_(rules), frame_(frame) {}

  std::string winner() { return search("", 0, frame_.network, 0).value_or("none"); }

  std::optional<uint32_t> read(const SlowKey& key, int base) const {
    const int start = key.from == "link"        ? 0
                      : key.from == "network"   ? base
                      : key.from == "nexthdr"   ? base + computed_
                      : key.from == "transport" ? frame_.transport
                                                : frame_.payload;
    if (start < 0 || start + key.at < 0 || start + key.at + key.size > std::ssize(frame_.bytes)) return {};
    uint32_t word = 0;
    for (int i = 0; i < key.size; ++i)
      word = word << 8 | static_cast<uint8_t>(frame_.bytes[start + key.at + i]);
    return word;
  }

 private:
  bool matches(const SlowRule& rule, int base) const {
    if (rule.eth_type >= 0 && rule.eth_type != load_be16(&frame_.bytes[frame_.network - 2])) return false;
    if (rule.tagged >= 0 && (rule.tagged == 1) != (frame_.network > 14)) return false;
    return std::all_of(rule.keys.begin(), rule.keys.end(), [&](const SlowKey& key) {
      const auto word = read(key, base);
      return word && ((*word ^ key.value) & key.mask) == 0;
    });
  }

  std::optional<std::string> search(const std::string& table, int bucket, int base, int depth) {
    for (const SlowRule& rule : rules_) {
      if (rule.table != table || (rule.bucket >= 0 && rule.bucket != bucket) || !matches(rule, base))
        continue;
      if (rule.link.empty()) return rule.name;
      if (++links_ > 256 || depth == 8) return "aborted";
      const auto hashed = rule.hash ? read(*rule.hash, base) : 0;
      const auto length = rule.offset ? read(*rule.offset, base) : 0;
      if (!hashed || !length) continue;

      uint32_t chosen = rule.hash ? *hashed & rule.hash->mask : 0;
      for (uint32_t mask = rule.hash ? rule.hash->mask : 1; mask % 2 == 0; mask /= 2) chosen /= 2;
      if (rule.hash) chosen %= rule.hash->value;
      const bool computes = rule.offset || rule.plus >= 0;
      if (computes) computed_ = std::max(rule.plus, 0);
      if (rule.offset) computed_ += static_cast<int>((*length & rule.offset->mask) >> rule.offset->value);
      while (computed_ % 4 != 0) ++computed_;
      const int inner_base = base + (rule.eat ? std::exchange(computed_, 0) : 0);

      if (!(computes || rule.eat) || inner_base < std::ssize(frame_.bytes)) {
        if (auto found = search(rule.link, static_cast<int>(chosen), inner_base, depth + 1)) return found;
      }
      if (rule.has_verdict) return rule.name;
    }
    return {};
  }

  const std::vector<SlowRule>& rules_;
  const KnownFrame& frame_;
  int computed_ = 0;
  int links_ = 0;
};

// Draws from small pools, so that rules overlap and packets hit them.
class Dice {
 public:
  Dice(unsigned seed, unsigned places, bool with_tables) : random_(seed), with_tables_(with_tables) {
    for (unsigned i = 0; i < 150; ++i) frames.push_back(frame());
    while (places_.size() < places) {
      SlowKey place{pick<const char*>({"link", "network", "network", "transport", "payload", "nexthdr"})};
      place.size = pick({1, 2, 2, 4, 4, 4});
      place.at = one_in(12) ? 130 + below(30) : below(36) - (place.from == "link" ? 0 : 8);
      if (one_in(2)) place.at &= -place.size;
      places_.push_back(place);
      if (place.size == 2) places_.push_back({place.from, place.at + 2, 2});
    }
  }

  int below(size_t limit) { return static_cast<int>(random_() % limit); }
  bool one_in(unsigned odds) { return below(odds) == 0; }

  // Later rounds favour other places, so that the stage must choose its columns anew.
  SlowRule rule(unsigned round) {
    SlowRule rule{.name = "r" + std::to_string(count_++), .priority = static_cast<unsigned>(below(20))};
    const KnownFrame& model = frames[below(frames.size())];
    for (int keys = one_in(30) ? 0 : 1 + below(5); keys > 0; --keys) {
      SlowKey key = places_[(round / 3 * 5 + below(one_in(3) ? places_.size() : 4)) % places_.size()];
      key.mask = mask(key.size);
      const auto word = Interpreter({}, model).read(key, model.network);
      if (!word && !one_in(4)) continue;
      key.value = word.value_or(0) & key.mask;
      rule.keys.push_back(key);
    }
    if (rule.keys.size() < 2) rule.priority += 15;
    if (one_in(3)) rule.eth_type = pick({0x0800, 0x86dd, 0x0806});
    if (one_in(6)) rule.tagged = below(2);
    if (with_tables_) add_tables(rule);
    const auto needs_ip = [](const SlowKey& key) { return key.from == "transport" || key.from == "payload"; };
    if (rule.eth_type == 0x0806 &&
        (std::any_of(rule.keys.begin(), rule.keys.end(), needs_ip) || (rule.hash && needs_ip(*rule.hash))))
      rule.eth_type = 0x86dd;
    return rule;
  }

  std::vector<KnownFrame> frames;

 private:
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }

  uint32_t mask(int size) {
    const auto wide = pick<uint32_t>({~0U, ~0U, ~0U << below(32), 0xffU << 8 * below(4),
                                      0xffU << 8 * below(2), static_cast<uint32_t>(random_())});
    return wide & ~0U >> (32 - 8 * size);
  }

  void add_tables(SlowRule& rule) {
    const int level = one_in(3) ? 0 : below(5);
    if (level != 0) rule.table = "t" + std::to_string(level);
    if (level != 0 && one_in(2)) rule.bucket = below(4);
    if (!one_in(level == 0 ? 2 : 6)) return;
    rule.link = "t" + std::to_string(level != 0 && one_in(6) ? level : level + 1 + below(2));
    rule.priority /= 3;
    rule.has_verdict = one_in(6);
    rule.eat = one_in(5);
    if (rule.keys.size() > 1) rule.keys.resize(1);
    if (one_in(4)) rule.plus = pick({0, 5, 20, 60});
    if (one_in(3))
      rule.offset =
          one_in(4) ? SlowKey{"network", below(70) - 4, 2, 1, 0x3f} : SlowKey{"network", 0, 2, 6, 0x0f00};
    if (one_in(2)) {
      rule.hash = places_[below(places_.size())];
      rule.hash->mask = mask(rule.hash->size) | 1U << below(8);
      rule.hash->value = pick({1, 2, 4, 4, 256});
    }
  }

  KnownFrame frame() {
    KnownFrame made;
    EthernetHeader link;
    link.vlans.resize(one_in(3) ? 1 + below(2) : 0, 100);
    made.network = 14 + 4 * static_cast<int>(link.vlans.size());
    Bytes data(pick({0, 1, 3, 6, 20, 40, 150}), '\0');
    for (char& byte : data) byte = pick({'\0', '\0', '\1', '\xff'});
    const bool is_tcp = one_in(2);
    const Layer transport = is_tcp ? tcp(pick({53, 80}), pick({0, 80, 443}), 2, data)
                                   : udp(pick({53, 80}), pick({0, 80, 443}), data);
    const Ipv4Header header{.src = "10.0.0." + std::to_string(below(4)),
                            .dst = "10." + std::to_string(below(3)) + ".0.1",
                            .fragment = static_cast<uint16_t>(one_in(10) ? 5 : 0),
                            .options = Bytes(one_in(4) ? 4 * below(3) : 0, '\1')};
    Layer network = arp(1);
    if (const int kind = below(8); kind > 2) {
      network = ipv4(transport, header);
      if (header.fragment == 0) made.transport = made.network + 20 + static_cast<int>(header.options.size());
    } else if (kind > 0) {
      network = ipv6(kind == 1 ? transport : extension(0, transport));
      made.transport = made.network + (kind == 1 ? 40 : 48);
    }
    if (made.transport >= 0) made.payload = made.transport + (is_tcp ? 20 : 8);
    made.bytes = ethernet(network, link);
    return made;
  }

  std::mt19937 random_;
  bool with_tables_;
  std::vector<SlowKey> places_;
  unsigned count_ = 0;
};

// The rules in force, in the order of their arrival.
class Model {
 public:
  void edit(Dice& dice, unsigned round, StageRig& rig) {
    std::vector<std::string> deleted;
    std::vector<std::string> put;
    for (int n = rules_.empty() ? 0 : dice.below(rules_.size() / (dice.one_in(4) ? 1 : 4) + 1);
         n > 0 && !rules_.empty(); --n) {
      const auto rule = rules_.begin() + dice.below(rules_.size());
      deleted.push_back(rule->name);
      rules_.erase(rule);
    }
    for (SlowRule& rule : rules_) {
      if (!dice.one_in(10)) continue;
      rule.priority = dice.below(30);
      put.push_back(rule.yaml());
    }
    for (int n = 1 + dice.below(round == 0 ? 80 : 25); n > 0; --n) {
      const SlowRule rule = dice.rule(round);
      if (u32_error(rule.yaml()).find("contradicts") != std::string::npos) continue;
      put.push_back(rules_.emplace_back(rule).yaml());
    }
    ASSERT_FALSE(rig.edit({"{match: {at: 77, value: 1}, link: refused}"}, {"absent"}).empty());
    ASSERT_TRUE(rig.edit(put, deleted).empty());
  }

  void compare(const Dice& dice, StageRig& rig, std::map<std::string, int>& outcomes) const {
    std::vector<SlowRule> sorted = rules_;
    std::stable_sort(sorted.begin(), sorted.end(),
                     [](const SlowRule& a, const SlowRule& b) { return a.priority < b.priority; });
    std::vector<Bytes> frames;
    frames.reserve(dice.frames.size());
    for (const KnownFrame& frame : dice.frames) frames.push_back(frame.bytes);
    const std::vector<std::string> found = rig.winners(frames);
    for (size_t i = 0; i < frames.size(); ++i) {
      ASSERT_EQ(found[i], Interpreter(sorted, dice.frames[i]).winner()) << "frame " << i;
      const auto rule =
          std::find_if(sorted.begin(), sorted.end(), [&](const SlowRule& r) { return r.name == found[i]; });
      ++outcomes[rule == sorted.end()  ? found[i]
                 : !rule->link.empty() ? "link"
                 : rule->table.empty() ? "root"
                                       : "table"];
    }
  }

 private:
  std::vector<SlowRule> rules_;
};

std::map<std::string, int> run_seeds(bool with_tables) {
  std::map<std::string, int> outcomes;
  for (unsigned seed = 1; seed <= 18 && !testing::Test::HasFatalFailure(); ++seed) {
    Dice dice(seed, std::array{4, 12, 60}[seed % 3], with_tables);
    StageRig rig;
    Model model;
    for (unsigned round = 0; round < 10 && !testing::Test::HasFatalFailure(); ++round) {
      SCOPED_TRACE(fmt::format("seed {}, round {}", seed, round));
      model.edit(dice, round, rig);
      for (int slices = dice.below(4); slices > 0; --slices) rig.policy.maintain();
      model.compare(dice, rig, outcomes);
    }
  }
  return outcomes;
}

TEST(U32Oracle, FlatListsAgreeThroughLiveUpdates) {
  auto outcomes = run_seeds(false);
  EXPECT_GT(outcomes["root"], 5000);
  EXPECT_GT(outcomes["none"], 20);
}

TEST(U32Oracle, LinkedTablesAgreeThroughLiveUpdates) {
  auto outcomes = run_seeds(true);
  for (const char* kind : {"root", "table", "link", "none", "aborted"}) EXPECT_GT(outcomes[kind], 20) << kind;
}

TEST(U32Oracle, PrintedRulesLoadAgain) {
  Dice dice(1, 60, true);
  const StageType& type = *find_stage_type("u32");
  const Treatment drop{.verdict = Treatment::Kind::Drop};
  for (unsigned round = 0; round < 1000; ++round) {
    const std::string rule = dice.rule(round).yaml();
    if (u32_error(rule).find("contradicts") != std::string::npos) continue;
    const Bytes match = encode_u32(rule);
    ASSERT_EQ(encode_u32(print_rule({.name = "r", .match = match, .treatment = &drop}, type)), match) << rule;
  }
}

TEST(U32Oracle, DamagedEncodingsAreRefusedOrPrintAsWhatTheyMean) {
  Dice dice(2, 60, true);
  StageRig rig;
  const Treatment drop{.verdict = Treatment::Kind::Drop};
  int refused = 0;
  for (unsigned round = 0; round < 1500; ++round) {
    const std::string rule = dice.rule(round).yaml();
    if (u32_error(rule) != "accepted") continue;
    Bytes match = encode_u32(rule);
    match[dice.below(match.size())] = static_cast<char>(dice.below(256));
    if (dice.one_in(5)) match.resize(dice.below(match.size()));
    if (!rig.add_encoded(match).empty()) {
      ++refused;
      continue;
    }
    rig.winner(dice.frames[round % dice.frames.size()].bytes);
    ASSERT_EQ(
        encode_u32(print_rule({.name = "r", .match = match, .treatment = &drop}, *find_stage_type("u32"))),
        match);
  }
  EXPECT_GT(refused, 300);
}

}  // namespace
}  // namespace weir::test
