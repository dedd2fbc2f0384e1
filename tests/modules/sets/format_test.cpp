// Each format's reader, and the options that choose between readings.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include <random>

#include "tests/modules/sets/list_text.h"
#include "tests/support/input_error.h"
#include "tests/support/paths.h"
#include "tests/support/process.h"

namespace weir::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

// The entries, then "+N" for rejected lines, then any suspicion; or the refusal.
std::string result_of(std::string_view text, const ListOptions& options = {}) {
  try {
    const AddressList list = list_from(text, options);
    return entries_of(list) + (list.rejected == 0 ? "" : fmt::format(" +{}", list.rejected)) +
           (list.suspicion.empty() ? "" : " ! " + list.suspicion);
  } catch (const InputError& error) {
    return std::string("refused: ") + error.what();
  }
}

auto refusal_with(const std::string& part) {
  return AllOf(testing::StartsWith("refused: "), HasSubstr(part));
}

constexpr std::string_view kDelegated =
    "2|test|20260102|4|19700101|20260101|+0000\n"
    "test|*|ipv4|*|2|summary\n"
    "test|XA|asn|64496|8|20200101|allocated\n"
    "test|XA|ipv4|203.0.113.0|128|20200101|allocated\n"
    "test|XB|ipv4|198.51.100.16|40|20200101|assigned|id-7\n"
    "test|XA|ipv6|2001:db8::|48|20200101|allocated\n";

TEST(Rir, ARowIsAStartAndACountOrLength) {
  EXPECT_EQ(result_of(kDelegated), "198.51.100.16-198.51.100.55 203.0.113.0/25 2001:db8::/48");
  EXPECT_EQ(list_from(kDelegated).format, "rir");
  EXPECT_EQ(result_of(kDelegated, {.where = {{"country", {"xa"}}}}), "203.0.113.0/25 2001:db8::/48");
  EXPECT_EQ(result_of(kDelegated, {.where = {{"country", {"XA", "XB"}}, {"status", {"assigned"}}}}),
            "198.51.100.16-198.51.100.55");
  EXPECT_THAT(result_of(kDelegated, {.where = {{"country", {"XC"}}}}),
              HasSubstr("`where` leaves the list empty"));
  EXPECT_THAT(result_of(kDelegated, {.where = {{"contry", {"XA"}}}}), refusal_with("did you mean 'country'"));
  EXPECT_THAT(result_of(kDelegated.substr(0, kDelegated.rfind("test|"))),
              HasSubstr("has 4 entries, but has 3"));
  EXPECT_EQ(result_of("t|XA|ipv4|192.0.2.0|8|0|assigned\nt|XA|ipv4|255.255.255.0|257|0|assigned\n"),
            "192.0.2.0/29 +1");
  EXPECT_EQ(result_of("t,XA,ipv4,192.0.2.0,256.0,0,assigned\n"), "192.0.2.0/24");
  EXPECT_THAT(result_of("XA,192.0.2.0,256\n"), refusal_with("`format: rir`"));
}

constexpr std::string_view kRuleset = R"(table inet filter {
	set ports {
		type inet_service
		elements = { 22, 80 }
	}
	set bad {
		type ipv4_addr
		flags interval,timeout
		elements = { 192.0.2.0/25 timeout 1h expires 59m, 192.0.2.200-192.0.2.210 comment "from 10.0.0.1, }",
			     198.51.100.7 counter packets 1 bytes 60 }
	}
	set six {
		typeof ip6 saddr
		elements = { 2001:db8::/32, 2001:db9::1 . 22 }
	}
	chain input {
		ip saddr { 10.0.0.1, 10.0.0.2 } accept
	}
}
)";

TEST(Nft, TextGivesEveryElementOfTheChosenSets) {
  EXPECT_EQ(result_of(kRuleset), "192.0.2.0/25 192.0.2.200-192.0.2.210 198.51.100.7 +1");
  EXPECT_EQ(list_from(kRuleset).find({0xc6336407, 0xc6336407}, 1).at(0).line, 10U);
  EXPECT_EQ(result_of(kRuleset, {.ipsets = {"six"}}), "2001:db8::/32 +2");
  EXPECT_THAT(input_error([] { read_list(kRuleset, "feed", "other", {}); }), HasSubstr("it holds 2 sets"));
  EXPECT_THAT(result_of(kRuleset.substr(0, kRuleset.find("198.51"))), HasSubstr("cut off"));
  EXPECT_THAT(result_of("set bad {\ntype ipv4_addr\nelement { 192.0.2.1 }\n}\n"),
              refusal_with("feed:3: rejected"));
  EXPECT_EQ(result_of("define bad = {\n192.0.2.1,\n192.0.2.4 - 192.0.2.6\n}\n"),
            "192.0.2.1 192.0.2.4-192.0.2.6");
  EXPECT_EQ(result_of("add element inet f bad { 192.0.2.1, 192.0.2.9 }\n"), "192.0.2.1 192.0.2.9");
  EXPECT_EQ(
      result_of("table ip f {\nset bad {\ntype ipv4_addr\n}\nset b {\nelements = { 192.0.2.1 }\n}\n}\n"),
      " ! feed: the list is empty");
}

TEST(Nft, JsonKeepsRangesAndPrefixesWhole) {
  EXPECT_EQ(result_of(R"({"nftables": [{"metainfo": {"version": "1.0.6"}},
      {"set": {"name": "ports", "type": "inet_service", "elem": [22]}},
      {"set": {"name": "x", "type": "ipv4_addr", "elem": ["198.51.100.7", {"range": ["192.0.2.3", "192.0.2.9"]},
        {"elem": {"val": {"prefix": {"addr": "203.0.113.0", "len": 24}}, "timeout": 60}},
        {"concat": ["10.0.0.1", 22]}]}}]})"),
            "192.0.2.3-192.0.2.9 198.51.100.7 203.0.113.0/24 +1");
}

TEST(Plain, EveryLineIsTakenOrCounted) {
  const std::pair<std::string, std::string> cases[] = {
      {"192.0.2.7/1/web\n203.0.113.5\n", "203.0.113.5 +1"},
      {"Blocked\nsince Monday\nby us\n203.0.113.5\n", "203.0.113.5 +3"},
      {"Made on 10.0.0.1 today\n203.0.113.5\n", "203.0.113.5 +1"},
      {"192.0.2.1\n192.0.2.8 to 192.0.2.9\n", "192.0.2.1 +1"},
      {"192.0.2.1\n192.0.2.8 - 99\n", "192.0.2.1 +1"},
      {"192.0.2.1 a\n192.0.2.8 - 192.0.2.10 b\n192.0.2.64 /26 c\n",
       "192.0.2.1 192.0.2.8-192.0.2.10 192.0.2.64/26"},
      {"192.0.2.1\n192.0.2.64 255.255.255.192\n", "192.0.2.1 192.0.2.64/26"},
      {"192.0.2.1\tssh\n192.0.2.3 M\xfcnchen\n192.0.2.5;see 10.0.0.1\n", "192.0.2.1 192.0.2.3 192.0.2.5"},
      {"A, M\xfc #1:192.0.2.0-192.0.2.9\n", "192.0.2.0-192.0.2.9"}};
  for (const auto& [text, result] : cases) EXPECT_EQ(result_of(text), result) << text;
}

TEST(Plain, AStrayByteInAnAddressNamesTheLineAndTheRemedy) {
  for (const std::string line : {"192.0.2.9\u00a0", "\u200b192.0.2.9", "192.0.2.9\xa0# x",
                                 "192.0.\xff"
                                 "2.9",
                                 "192.0.2.8 \u2013 192.0.2.9", "\ufeff192.0.2.9", "192.0.2.9\u00a0label"}) {
    EXPECT_THAT(result_of("192.0.2.1\n192.0.2.3\n" + line + "\n"),
                AllOf(HasSubstr(" +1 ! feed:3: "), HasSubstr("retype")))
        << line;
  }
  EXPECT_THAT(result_of("n,ip\na,192.0.2.1\nb,192.0.2.3\u00a0\n"), HasSubstr("! feed:3: "));
  EXPECT_THAT(result_of("[\"192.0.2.1\",\n\"192.0.2.3\u00a0\"]"), HasSubstr("! feed:2: "));
  EXPECT_EQ(result_of("{\"ip\":\"192.0.2.1\",\"city\":\"M\xfcnchen\"}"), "192.0.2.1");
}

TEST(Csv, ColumnsAreFoundOrNamed) {
  const std::pair<std::string, std::string> cases[] = {
      {"# seen,ip\n2026-01-02,192.0.2.1\n", "192.0.2.1"},
      {"name ip\nweb 192.0.2.1\n", "192.0.2.1"},
      {"   12 192.0.2.1\n    3 192.0.2.3\n", "192.0.2.1 192.0.2.3"},
      {"note;ip\na;192.0.2.1\n;192.0.2.3\n", "192.0.2.1 192.0.2.3"},
      {"ip,note\n192.0.2.1,\"two\nlines, \"\"quoted\"\"\"\n192.0.2.3,x\n", "192.0.2.1 192.0.2.3"},
      {"ip,note\n192.0.2.1,\"open\n192.0.2.3,x\"\n192.0.2.5,y\n", "192.0.2.1 192.0.2.5 +1"},
      {"start,end\n240.0.0.0,255.255.255.255\n", "240.0.0.0/4"},
      {"ip,prefix\n192.0.2.0,n/a\n198.51.100.0,25.0\n203.0.113.0/24,\n", "198.51.100.0/25 203.0.113.0/24 +1"},
      {"x,192.0.2.300\ny,192.0.2.1\n", "192.0.2.1 +1"},
      {"ip,prefix\n192.0.2.0/24,24\n198.51.100.0,25\n", "192.0.2.0/24 198.51.100.0/25"},
      {"ip,host\n192.0.2.1,192.0.2.1\n192.0.2.3,a.example\n192.0.2.5,b.example\n",
       "192.0.2.1 192.0.2.3 192.0.2.5"}};
  for (const auto& [text, result] : cases) EXPECT_EQ(result_of(text), result) << text;

  EXPECT_THAT(result_of("v4,v6\n192.0.2.1,\n192.0.2.3,2001:db8::1\n"),
              refusal_with("feed:3: the columns 'v4' and 'v6'"));
  EXPECT_THAT(result_of("ip,n\n192.0.2.1,1\n192.0.2.3,\"x\n192.0.2.5,1\n"), HasSubstr("quote is left open"));
  EXPECT_EQ(result_of("ip,port\n", {.columns = {"ip"}}), " ! feed: the list is empty");
  const std::string table = "ip,state\n192.0.2.1,online\n192.0.2.3,offline\n";
  EXPECT_EQ(result_of(table, {.where = {{"state", {"online"}}}}), "192.0.2.1");
  EXPECT_THAT(result_of(table, {.where = {{"status", {"online"}}}}), refusal_with("no column 'status'"));
  EXPECT_THAT(result_of("add a 192.0.2.1\n", {.where = {{"a", {"b"}}}}), refusal_with("`where` is for csv"));
}

TEST(Csv, NumbersAreAddressesOnlyInNamedColumns) {
  const std::string table = "\"0\",\"16777215\",\"-\"\n\"3405803776\",\"3405803903\",\"XA\"\n";
  EXPECT_THAT(result_of(table), refusal_with("`column`"));
  EXPECT_EQ(result_of(table, {.columns = {"1", "2"}, .where = {{"3", {"XA"}}}}), "203.0.113.0/25");
  EXPECT_EQ(result_of("281474087547136,281474087547263\n", {.columns = {"1", "2"}}), "203.0.113.0/25");
  EXPECT_THAT(result_of("1767348000,192.0.2.1\n", {.columns = {"1"}}), refusal_with("no entry can be read"));
}

TEST(Json, AddressesHaveOnePathUnlessKeysAreNamed) {
  const std::pair<std::string, std::string> cases[] = {
      {R"({"nets":["192.0.2.0/24"],"ipv6_nets":["2001:db8::/32"]})", "192.0.2.0/24 2001:db8::/32"},
      {R"([{"start":"192.0.2.3","end":"192.0.2.9"}])", "192.0.2.3-192.0.2.9"},
      {R"([{"range":["192.0.2.3","192.0.2.9"]}])", "192.0.2.3-192.0.2.9"},
      {R"({"192.0.2.1":{"score":3},"192.0.2.3":{"score":4}})", "192.0.2.1 192.0.2.3"},
      {R"(["bogus","192.0.2.1","192.0.2.3"])", "192.0.2.1 192.0.2.3 +1"},
      {"{\"ip\":\"192.0.2.300\"}\n{\"ip\":\"192.0.2.1\",\"note\":\"like 10.0.0.1\"}\n", "192.0.2.1 +1"},
      {R"([{"ip":"192.0.2.0","prefix":"n/a"},{"ip":"192.0.2.9","masked":false,"score":NaN}])",
       "192.0.2.9 +1"},
      {R"({"data":[]})", " ! feed: the list is empty"}};
  for (const auto& [text, result] : cases) EXPECT_EQ(result_of(text), result) << text;

  const std::string two = R"({"allow":[{"ip":"192.0.2.1"}],"deny":[{"ip":"192.0.2.3"}]})";
  EXPECT_THAT(result_of(two), refusal_with("both 'allow.ip' and 'deny.ip'"));
  EXPECT_EQ(result_of(two, {.columns = {"deny.ip"}}), "192.0.2.3");
  EXPECT_EQ(result_of(two, {.columns = {"ip"}}), "192.0.2.1 192.0.2.3");
  EXPECT_THAT(result_of(two, {.columns = {"pi"}}), refusal_with("`column`"));
  EXPECT_THAT(result_of(R"({"good":["192.0.2.1"],"bad":["2001:db8::1"]})"), refusal_with("`column`"));
  EXPECT_THAT(result_of(R"([["192.0.2.3","192.0.2.9"]])"), refusal_with("`pattern`"));
  EXPECT_THAT(result_of(std::string(100'000, '[')), refusal_with("deeper than 64"));

  const std::string zones =
      R"([{"nets":["192.0.2.1"],"zone":"a"},{"nets":["192.0.2.3"],"zone":"b"},{"nets":["192.0.2.5"]}])";
  EXPECT_EQ(result_of(zones, {.where = {{"zone", {"b"}}}}), "192.0.2.3");
  EXPECT_THAT(result_of(zones, {.where = {{"zoen", {"b"}}}}), refusal_with("no object has the key 'zoen'"));
}

TEST(Pattern, ItsGroupsAreTheEntry) {
  const std::string rules =
      "deny 192.0.2.1; deny 192.0.2.3; # deny 10.0.0.1;\n# deny 10.0.0.2;\nallow 10.0.0.3;\nallow all;\n";
  EXPECT_THAT(result_of(rules), refusal_with("`pattern`"));
  EXPECT_EQ(result_of(rules, {.pattern = R"(deny (\S+);)"}), "192.0.2.1 192.0.2.3 +1");
  EXPECT_EQ(
      result_of("from 192.0.2.3 to 192.0.2.9\nfrom 10.0.0.0 to 8\n", {.pattern = R"(from (\S+) to (\S+))"}),
      "10.0.0.0/8 192.0.2.3-192.0.2.9");
  EXPECT_THAT(result_of(rules, {.pattern = "^block (.*)"}), refusal_with("no entry can be read"));
  EXPECT_THAT(result_of(rules, {.pattern = "(a"}), refusal_with("no regular expression"));
  EXPECT_THAT(result_of(rules, {.columns = {"2"}, .pattern = "(a)"}),
              refusal_with("takes no `format`, `column`"));
  // A backtracking engine would never finish, or run out of stack.
  EXPECT_EQ(result_of(std::string(1 << 20, 'a') + "\nab192.0.2.1\n", {.pattern = "^(?:a+)+b(.*)"}),
            "192.0.2.1");
}

TEST(List, OneOfWhichNothingCanBeReadIsRefusedEvenIfForced) {
  for (const char* text :
       {"add address=192.0.2.1 list=bad\n", "a.example\nb.example\n", R"([{"from":3221225984}])"})
    EXPECT_THAT(result_of(text, {.force = true}), refusal_with("`column` or `pattern`")) << text;
  for (const ListFormat format : {ListFormat::Json, ListFormat::Ipset, ListFormat::Nft, ListFormat::Rir})
    EXPECT_THAT(result_of("192.0.2.1\n", {.force = true, .format = format}),
                refusal_with("no entry can be read"));
}

// The quick path for bare prefixes against the general one, to which a label leads.
TEST(List, RandomLinesAreAllAccountedFor) {
  std::mt19937 random(1);
  for (unsigned round = 0; round < 200; ++round) {
    std::string bare = "192.0.2.1\n";
    std::string labelled = "192.0.2.1 x\n";
    std::string table = "note,ip\nx,192.0.2.1\n";
    std::string json = "{\"ip\":\"192.0.2.1\"}\n";
    constexpr size_t kLines = 30;
    for (size_t i = 1; i < kLines; ++i) {
      std::string entry =
          fmt::format("{}.{:03}.{}.{}", random() % 270, random() % 4, random() % 4, random() % 270);
      if (random() % 2 == 0) entry += fmt::format("/{}", 8 + random() % 28);
      bare += entry + "\n";
      labelled += entry + " x\n";
      table += "x," + entry + "\n";
      json += "{\"ip\":\"" + entry + "\"}\n";
    }
    for (const std::string& text : {bare, labelled, table, json}) {
      const AddressList list = list_from(text);
      ASSERT_EQ(list.accepted() + list.duplicates + list.rejected, kLines) << text;
      ASSERT_EQ(entries_of(list), entries_of(list_from(bare))) << text;
    }
  }
}

TEST(List, TheSampleListsLoadAsTheyAreOrByTheOptionThatIsNamed) {
  WEIR_NEEDS_SHARED("lists");
  const std::tuple<std::string, ListOptions, std::string> cases[] = {
      {"rir-delegated.txt", {}, "192.0.2.0/24 198.51.100.0-198.51.100.47"},
      {"nft-list-set.txt",
       {},
       "192.0.2.1 192.0.2.9 198.51.100.1 198.51.100.9 198.51.100.11 198.51.100.19 198.51.100.21 "
       "198.51.100.29 203.0.113.1 203.0.113.9"},
      {"nft-range.json", {}, "192.0.2.10-192.0.2.99"},
      {"two-families.json", {}, "192.0.2.0/24 2001:db8::/32"},
      {"bad-first-lines.txt", {}, "203.0.113.5 203.0.113.9 +1"},
      {"nginx-deny.conf", {.pattern = R"(deny (\S+);)"}, "192.0.2.1 198.51.100.0/24"},
      {"mikrotik.rsc", {.pattern = R"(address=(\S+))"}, "192.0.2.1 198.51.100.0/24"},
      {"tor-exit-addresses.txt", {.pattern = R"(^ExitAddress (\S+))"}, "192.0.2.1"},
      {"ip2location.csv", {.columns = {"1", "2"}}, "192.0.2.0/24"}};
  for (const auto& [name, options, result] : cases) {
    const std::string text = read_file(shared_path("lists") / name);
    EXPECT_EQ(result_of(text, options), result) << name;
    if (options != ListOptions()) {
      EXPECT_THAT(result_of(text), refusal_with("`column` or `pattern`")) << name;
    }
  }
}

}  // namespace
}  // namespace weir::test
