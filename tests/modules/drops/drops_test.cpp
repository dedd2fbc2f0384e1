// The history of drops: its thinning, its file, and its way from the workers.
#include "tests/modules/rig/rig.h"
#include "weir/config/config_printer.h"
#include "weir/modules/drops/address_bytes.h"
#include "weir/modules/drops/findings_text.h"
#include "weir/modules/drops/history.h"

namespace weir::test {
namespace {

using namespace std::chrono_literals;
using drops::Record;

constexpr drops::Time kNoon{1'900'000'000s};

Record drop_of(const std::string& rule, uint32_t source, uint16_t port = 9, uint64_t packets = 1,
               drops::Time time = kNoon) {
  return {{.by = {"s", rule},
           .source = drops::to_bytes(source, false),
           .destination_port = port,
           .in_port = "wan"},
          time,
          time,
          {packets, 60 * packets}};
}

template <class Wanted>
uint64_t packets_where(const std::vector<Record>& records, Wanted wanted) {
  uint64_t sum = 0;
  for (const Record& record : records) sum += wanted(record) ? record.traffic.packets : 0;
  return sum;
}

TEST(DropThinning, AFloodIsSampledWithItsTotalAndRareDropsStayExact) {
  drops::Thinner thinner(1);
  std::mt19937 random(1);
  size_t written = 0;
  uint64_t even_sources = 0;
  constexpr int kSeconds = 10;
  for (int second = 0; second < kSeconds; ++second) {
    std::vector<Record> records = {drop_of("rare", 1), drop_of("rare", 1), drop_of("list", 2),
                                   drop_of("forged", 3, 9, 50'000)};
    for (uint16_t n = 0; n < 2500; ++n) {
      const uint32_t source = random() | 0x100;
      records.push_back(drop_of("forged", source, 9, source % 2 == 0 ? 30 : 10));
      records.push_back(drop_of("list", 4, n));
    }
    const auto all = [](const Record& /*any*/) { return true; };
    const uint64_t offered = packets_where(records, all);
    const std::vector<Record> kept = thinner.thin(std::move(records), std::chrono::seconds(second));
    EXPECT_EQ(packets_where(kept, all), offered);
    for (const auto& [source, packets] : {std::pair(1, 2), {2, 1}, {3, 50'000}}) {
      const Bytes address = drops::to_bytes(source, false);
      EXPECT_EQ(packets_where(
                    kept, [&](const Record& each) { return each.key.source == address && !each.sampled; }),
                packets);
    }
    even_sources += packets_where(
        kept, [](const Record& each) { return each.key.by.rule == "forged" && each.key.source[3] % 2 == 0; });
    written += kept.size();
  }
  EXPECT_LT(written, drops::Thinner::kRuleBurst + kSeconds * (drops::Thinner::kRuleRate + 8));
  EXPECT_NEAR(static_cast<double>(even_sources), kSeconds * 1250 * 30, kSeconds * 1250 * 5);
}

TEST(DropThinning, ManyRulesShareOneAllowance) {
  drops::Thinner thinner(1);
  std::vector<Record> records;
  for (uint32_t n = 0; n < 20'000; ++n) records.push_back(drop_of(std::to_string(n), n));
  EXPECT_EQ(thinner.thin(records, 0s).size(), records.size());
  EXPECT_EQ(thinner.thin(records, 1s).size(), drops::Thinner::kTotalRate);
}

TEST(DropThinning, ARareDropStaysItsRulesBesideManyFloods) {
  drops::Thinner thinner(1);
  for (int second = 0; second < 3; ++second) {
    std::vector<Record> records = {drop_of("rare", 1)};
    for (uint32_t n = 0; n < 60'000; ++n) records.push_back(drop_of(std::to_string(n % 30), n));
    EXPECT_EQ(packets_where(thinner.thin(records, std::chrono::seconds(second)),
                            [](const Record& each) { return each.key.by.rule == "rare" && !each.sampled; }),
              1);
  }
}

TEST(DropStore, IsNotTrimmedWhileItIsOff) {
  const ScratchDirectory scratch;
  drops::Store store(scratch.path("db"));
  store.add({{drop_of("old", 1)}}, {.max_age = 24h * 90}, kNoon);
  store.add({}, {.on = false}, kNoon + 24h * 30);
  EXPECT_EQ(store.find({.rule = "old"}).matched, 1);
}

TEST(DropStore, FindsWhatASlowSearchDoes) {
  const ScratchDirectory scratch;
  std::mt19937 random(1);
  const std::string rules[] = {"a", "'); DROP TABLE exact; --", "%"};
  std::vector<Record> records;
  for (int n = 0; n < 500; ++n) {
    Record& record =
        records.emplace_back(drop_of(rules[random() % 3], 0, n, 1 + random() % 9, kNoon + n * 1s));
    record.key.source = drops::to_bytes(FieldValue{random() % 16} << (n % 2 == 0 ? 0 : 96), n % 2 != 0);
    record.key.destination = drops::to_bytes(random() % 4, false);
    record.sampled = random() % 2 == 0;
  }
  drops::Store(scratch.path("db")).add(records, {}, kNoon + 500s);
  drops::Store store(scratch.path("db"));
  for (int round = 0; round < 50; ++round) {
    const uint32_t low = random() % 16;
    const drops::AddressRange range{drops::to_bytes(low, false), drops::to_bytes(low + random() % 8, false)};
    drops::Query query{
        .rule = round % 4 < 3 ? rules[round % 4] : "", .since = kNoon + random() % 400 * 1s, .rows = 10};
    (round % 5 == 0 ? query.destination : query.source) = range;
    std::vector<uint16_t> expected;
    const uint64_t packets = packets_where(records, [&](const Record& each) {
      const Bytes& address = query.source ? each.key.source : each.key.destination;
      const bool meets = address.size() == 4 && range.first <= address && address <= range.last &&
                         each.last >= query.since && (query.rule.empty() || query.rule == each.key.by.rule);
      if (meets) expected.push_back(each.key.destination_port.value());
      return meets;
    });
    const drops::Findings found = store.find(query);
    EXPECT_EQ(found.matched, expected.size());
    EXPECT_EQ(found.traffic.packets, packets);
    std::vector<uint16_t> listed;
    for (const Record& each : found.latest) listed.push_back(each.key.destination_port.value());
    expected.erase(expected.begin(), expected.end() - std::min<ptrdiff_t>(10, std::ssize(expected)));
    EXPECT_EQ(listed, expected);
  }
}

TEST(DropStore, KeepsToItsSizeAndAgeAndAFloodSparesOlderDrops) {
  const ScratchDirectory scratch;
  drops::Store store(scratch.path("db"));
  const drops::Settings limits{.max_bytes = 1'000'000, .max_age = 2h};
  store.add({{drop_of("rare", 1)}}, limits, kNoon);
  for (uint32_t round = 1; round <= 10; ++round) {
    std::vector<Record> flood(4000, drop_of("flood", round, 9, 100, kNoon + 1h));
    for (Record& record : flood) record.sampled = true;
    store.add(flood, limits, kNoon + 1h);
    EXPECT_LE(std::filesystem::file_size(scratch.path("db")), limits.max_bytes);
  }
  EXPECT_EQ(store.find({.rule = "rare"}).matched, 1);
  const drops::Findings flood = store.find({.rule = "flood", .rows = 1});
  EXPECT_THAT(flood.matched, testing::AllOf(testing::Gt(10'000), testing::Lt(40'000)));
  EXPECT_EQ(drops::address_text(flood.latest.at(0).key.source), "0.0.0.10");

  store.add({}, limits, kNoon + 150min);
  EXPECT_EQ(store.find({}).matched, flood.matched);
  store.add({}, limits, kNoon + 4h);
  EXPECT_EQ(store.find({}).matched, 0);
  EXPECT_LT(std::filesystem::file_size(scratch.path("db")), 50'000);
}

class DropHistory : public testing::Test {
 protected:
  void start(const std::string& more = "") {
    feeder_.reset();
    policy.emplace(PolicyOptions{.ports = {"wan", "lan"}});
    history().keep_in(scratch.path("drops"));
    install(*policy, two_ports(R"(default: drop
stages:
- name: edge
  rules:
  - {name: "ban \"x\"", match: {src_ip: [192.0.2.1, "2001:db8::1"]}, verdict: drop}
  - {name: limit, match: {src_ip: 192.0.2.2}, actions: [{police: {pps: 1, burst: 1}}], verdict: pass}
)" + more));
    feeder_.emplace(*policy);
  }
  drops::History& history() { return policy->part<drops::History>(); }
  void send(const Bytes& frame) { feeder_->send(frame); }
  drops::Findings find(const drops::Query& query = {}) { return history().search(query)->result.get(); }

  ScratchDirectory scratch;
  const std::string file = scratch.path("drops/drops.db");
  std::optional<Policy> policy;

 private:
  std::optional<Feeder> feeder_;
};

TEST_F(DropHistory, SaysWhatDroppedEachPacketAlsoAfterARestart) {
  start();
  EXPECT_EQ(drops::findings_text(find()), "no drops\n");
  EXPECT_FALSE(std::filesystem::exists(scratch.path("drops")));
  for (const char* source : {"192.0.2.1", "192.0.2.1", "192.0.2.2", "192.0.2.2", "192.0.2.3"})
    send(ethernet(ipv4(udp(1024, 53), {.src = source})));
  send(ethernet(ipv6(tcp(1024, 22), {.src = "2001:db8::1"})));
  send(frame_from("192.0.2.4").substr(0, 20));
  policy->part<SampleStream>().catch_up();
  start();

  const std::string text = drops::findings_text(find());
  for (const char* row :
       {"edge/ban \"x\" +wan +udp +192.0.2.1:1024 +198.51.100.1:53 +2\n", "edge/limit \\(policed\\) .* 1\n",
        "default +wan +udp +192.0.2.3:", "tcp +\\[2001:db8::1\\]:1024",
        "malformed:short_ip +wan +- +- +- +1\n", "\nedge/ban \"x\" +2.*Z +2.*Z +3\n"})
    EXPECT_THAT(text, testing::ContainsRegex(row));
  for (const char* rule : {"default", "malformed", "limit"})
    EXPECT_EQ(find({.rule = rule}).traffic.packets, 1) << rule;
  EXPECT_THAT(drops::findings_json(find({.rule = "ban \"x\""})),
              HasSubstr(R"("rule":"ban \"x\"","cause":null,"packets":2,)"));
  EXPECT_LT(std::chrono::abs(drops::time_now() - find().latest.at(0).last), 5min);
}

TEST_F(DropHistory, CanBeTurnedOff) {
  start("drops: false");
  send(frame_from("192.0.2.1"));
  EXPECT_EQ(find().matched, 0);
  EXPECT_EQ(policy->part<SampleStream>().pace().period, 0);
}

TEST_F(DropHistory, SetsADamagedFileAsideAndLeavesALaterFormatAlone) {
  std::filesystem::create_directory(scratch.path("drops"));
  std::filesystem::permissions(scratch.path("drops"), std::filesystem::perms::owner_all);
  scratch.write("drops/drops.db", std::string(5000, 'x'));
  start();
  send(frame_from("192.0.2.1"));
  EXPECT_EQ(find().lost_packets, 1);
  EXPECT_EQ(read_file(file + ".damaged"), std::string(5000, 'x'));
  send(frame_from("192.0.2.1"));
  EXPECT_EQ(find().matched, 1);
  EXPECT_EQ(history().archiver()->status().fault, "");

  drops::Database(file).run("PRAGMA user_version = 2");
  const std::string later = read_file(file);
  start();
  send(frame_from("192.0.2.1"));
  EXPECT_THROW(find(), Error);
  EXPECT_THAT(history().archiver()->status().fault, HasSubstr("it has format 2"));
  EXPECT_EQ(read_file(file), later);
}

TEST_F(DropHistory, FollowsNoLinkInThePlaceOfItsFolder) {
  std::filesystem::create_directory(scratch.path("elsewhere"));
  std::filesystem::create_directory_symlink("elsewhere", scratch.path("drops"));
  start();
  send(frame_from("192.0.2.1"));
  EXPECT_EQ(find().lost_packets, 1);
  EXPECT_TRUE(std::filesystem::is_empty(scratch.path("elsewhere")));
}

TEST(DropArchiver, MakesRoomOnADiskThatItHasFilledItself) {
  static constexpr uintmax_t kDisk = 80'000;
  const ScratchDirectory scratch;
  drops::Archiver archiver(scratch.path("drops"), [](const std::filesystem::path& folder) {
    return std::filesystem::space_info{kDisk, 0, kDisk - std::min(kDisk, file_size(folder / "drops.db"))};
  });
  // Returns how many packets have been lost by then.
  const auto add = [&](uint32_t count, drops::Time time, const drops::Settings& limits) {
    std::vector<Record> records;
    while (records.size() < count) records.push_back(drop_of("r", records.size(), 9, 1, time));
    archiver.add(records, limits);
    const auto search = std::make_shared<drops::Search>();
    archiver.search(search);
    return search->result.get().lost_packets;
  };
  EXPECT_EQ(add(1900, drops::time_now() - 2h, {}), 0);
  EXPECT_EQ(add(1, drops::time_now(), {}), 1);
  EXPECT_THAT(archiver.status().fault, HasSubstr("nearly full"));
  EXPECT_EQ(add(1, drops::time_now(), {.max_age = 1h}), 1);
  EXPECT_EQ(archiver.status().fault, "");
}

TEST(DropSettings, ReadBackTheSameOrAreRefused) {
  for (const char* good : {"drops: off", "drops: {max_size: 2G}", "drops: {max_age: 1d1h1m}"}) {
    const Config config = two_ports(good);
    EXPECT_NE(config.layout, two_ports("").layout);
    EXPECT_EQ(parse_config(print_config(config), "f").layout, config.layout) << good;
  }
  for (const char* bad : {"drops: 5", "drops: []", "drops: {max_size: 1k}", "drops: {max_size: 1GB}",
                          "drops: {max_age: 0}", "drops: {age: 1d}"})
    EXPECT_THROW(two_ports(bad), InputError) << bad;
}

}  // namespace
}  // namespace weir::test
