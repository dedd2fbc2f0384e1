// Block lists, in the shapes of real feeds and as people save them.
#include <gmock/gmock.h>
#include <zlib.h>

#include "tests/modules/sets/list_text.h"
#include "tests/support/input_error.h"
#include "tests/support/paths.h"
#include "tests/support/process.h"

namespace weir::test {
namespace {

constexpr std::string_view kUsualEntries = "192.0.2.0/24 198.51.100.7";

// Each holds kUsualEntries.
const std::string kListShapes[] = {
    "#\n# a list\n#\n192.0.2.0/24\n198.51.100.7\n",
    "; Some DROP list\n192.0.2.0/24 ; SBL1\n198.51.100.7/32 ; SBL2\n; EOF\n",
    "{\"cidr\":\"192.0.2.0/24\",\"sblid\":\"a\"}\n{\"cidr\":\"198.51.100.7/32\",\"sblid\":\"b\"}\n"
    "{\"type\":\"metadata\",\"records\":2}\n",
    "{\"data\": [\n{\"ip\": \"192.0.2.0\\/24\", \"score\": 9},\n{\"ip\": \"198.51.100.7\"}]}\n",
    "Start\tEnd\tNetblock\tName\n192.000.002.000\t192.0.2.255\t24\ta, "
    "b\n198.051.100.007\t198.51.100.7\t32\tc\n",
    "last,first\n192.0.2.255,192.0.2.0\n198.51.100.7,198.51.100.7\n",
    "create bad hash:net\nadd bad 192.0.2.0/24\nadd bad 198.51.100.6/31\nadd bad 198.51.100.6 nomatch\n",
    "seen,ip,port\n2026-01-02,192.0.2.0/24,443\n2026-01-03,198.51.100.7,80\n",
    "seen;ip;port\n\"2026-01-02\";\"192.0.2.0/24\";443\n\"2026-01-03\";\"198.51.100.7\";80\n",
    "network|mask\n192.0.2.0|255.255.255.0\n198.51.100.7|255.255.255.255\n",
    "192.0.2.0 - 192.0.2.99\nAn Org:192.0.2.100-192.0.2.127\n\n192.0.2.128/255.255.255.128\n 198.51.100.7 # "
    "x\n",
    "192.0.2.0/25, 192.0.2.128/25, 198.51.100.7\n",
    "::ffff:192.0.2.0/121\n::ffff:192.0.2.128-::ffff:192.0.2.255\n::ffff:198.51.100.7/128\n",
    "create bad hash:ip family inet netmask 24\nadd bad 192.0.2.0\ncreate bad hash:ip\nadd bad "
    "198.51.100.7\n",
    "network,len\n192.0.2.0,24\n198.51.100.7,32\n",
    "prefix_length,name,ip\n24,a,192.0.2.0\n32,b,198.51.100.7\n",
    "network prefix\n192.0.2.0 24\n198.51.100.7 32\n",
    "t|XA|ipv4|192.0.2.0|256|20200101|assigned\nt|XA|ipv4|198.51.100.7|1|20200101|assigned\n",
    "table ip t {\n set s {\n  elements = { 192.0.2.0/24,\n   198.51.100.7 }\n }\n}\n",
    R"({"nftables":[{"set":{"name":"s","elem":[{"range":["192.0.2.0","192.0.2.255"]},"198.51.100.7"]}}]})"
    "\n",
    "[{\"ip\":\"192.0.2.0\",\"prefix\":24},\n{\"len\":\"32\",\"ip\":\"198.51.100.7\"}]\n",
    "{\"netmask\":\"255.255.255.0\",\"ip\":\"192.0.2.0\"}\n{\"ip\":\"198.51.100.7\",\"message\":\"denied\"}"
    "\n",
};

// Why the list would not be loaded unless forced, or at all.
std::string objection_of(std::string_view text) {
  try {
    return list_from(text).suspicion;
  } catch (const InputError& error) {
    return error.what();
  }
}

std::string with_line_ends(std::string_view text, std::string_view end) {
  std::string out;
  for (const char c : text) out += c == '\n' ? std::string(end) : c == '\r' ? "" : std::string(1, c);
  return out;
}

std::string ascii_as_utf16(std::string_view text, bool big_endian) {
  std::string out = big_endian ? "\xfe\xff" : "\xff\xfe";
  for (const char c : text) out += big_endian ? std::string{'\0', c} : std::string{c, '\0'};
  return out;
}

std::string gzipped_file(const ScratchDirectory& scratch, std::string_view text) {
  std::string path = scratch.path("feed.gz");
  gzFile file = gzopen(path.c_str(), "wb");
  gzwrite(file, text.data(), text.size());
  gzclose(file);
  return path;
}

void expect_usual_however_saved(const std::string& text) {
  const std::string crlf = with_line_ends(text, "\r\n");
  for (const std::string& saved :
       {text, crlf, with_line_ends(text, "\r"), "\xef\xbb\xbf" + text, ascii_as_utf16(crlf, false),
        ascii_as_utf16(text, true), "# M\xfcnchen\n" + text, "# \u6771\u4eac\n" + text,
        "Blocked networks\n\n" + text, text.substr(0, text.size() - 1), "\n\n" + text + "\n\n"}) {
    const AddressList list = list_from(saved);
    EXPECT_EQ(entries_of(list), kUsualEntries) << saved;
    EXPECT_LE(list.rejected, saved.starts_with("Blocked") ? 1U : 0U) << saved;
    EXPECT_EQ(list.suspicion, "") << saved;
  }
  const ScratchDirectory scratch;
  EXPECT_EQ(entries_of(read_list_file(gzipped_file(scratch, text), "bad", {})), kUsualEntries);
}

TEST(List, EveryShapeGivesTheSameSetHoweverItIsSaved) {
  for (const std::string& text : kListShapes) expect_usual_however_saved(text);
}

TEST(List, SoDoTheSampleFeeds) {
  WEIR_NEEDS_SHARED("feeds");
  for (const char* name : {"columns.csv", "dshield.txt", "firehol.netset", "ipset.save", "ranges.txt",
                           "spamhaus.json", "spamhaus.txt"}) {
    const std::string text = read_file(shared_path("feeds") / name);
    expect_usual_however_saved(text.substr(text.starts_with("\xef\xbb\xbf") ? 3 : 0));
  }
  EXPECT_THAT(objection_of(read_file(shared_path("feeds/failed-download.html"))),
              testing::HasSubstr("web page"));
}

TEST(List, CountsAcceptedDuplicateAndRejectedLines) {
  const AddressList list = list_from(
      "192.0.2.1\n2001:db8::/32\n192.0.2.1/32\n192.0.2.300\n::ffff:192.0.2.9\n192.0.2.9-192.0.2.5\n");
  EXPECT_EQ(entries_of(list), "192.0.2.1 192.0.2.9 2001:db8::/32");
  EXPECT_EQ(list.accepted(), 3U);
  EXPECT_EQ(list.duplicates, 1U);
  ASSERT_EQ(list.rejected, 2U);
  EXPECT_TRUE(list.notes[0].starts_with("feed:4: rejected")) << list.notes[0];
  EXPECT_TRUE(list.notes[1].starts_with("feed:6: rejected")) << list.notes[1];
  EXPECT_EQ(list.find({0xc0000209, 0xc0000209}, 9).at(0).line, 5U);
}

TEST(List, ARangeIsExact) {
  EXPECT_EQ(entries_of(list_from("192.0.2.3-192.0.2.200\n2001:db8::1-2001:db8::6\n")),
            "192.0.2.3-192.0.2.200 2001:db8::1-2001:db8::6");
}

TEST(List, AFailedDownloadIsSuspected) {
  const std::string far = std::string(2000, ' ') + "\n";
  const std::pair<std::string, std::string> cases[] = {
      {"", "empty"},
      {"# only comments\n", "empty"},
      {"<html><body>Your address: 203.0.113.9</body></html>\n", "error page"},
      {"Error: too many requests from\n203.0.113.9\n", "error page"},
      {"{\"error\": \"quota\", \"ip\": \"203.0.113.9\"}\n", "error message"},
      {R"({"message":"Forbidden","client":"203.0.113.9"})", "error message"},
      {R"({"fault":{"ip":"203.0.113.9","status":429}})", "error message"},
      {"203.0.113.9 is not allowed to download this list\n", "error page"},
      {"203.0.113.9 has been banned\n", "error page"},
      {"403,Forbidden,203.0.113.9\n", "error page"},
      {"192.0.2.1\n192.0.2.3\n<html>\n", "feed:3: a web page"},
      {"ip,n\n192.0.2.1,1\n192.0.2.3,1\n192.0.<!DOCTYPE html>\n", "feed:4: a web page"},
      {"add bad 192.0.2.1\nadd bad 192.0.2.3" + far + "<html>\n", "feed:3: a web page"},
      {"{\"ip\":\"192.0.2.1\"}" + far + "<html>\n", "feed:2: a web page"},
      {"192.0.2.0/24\n198.51.", "cut off"},
      {"192.0.2.0/24\n198.51.100.0/2", "cut off"},
      {"# Entries : 3 subnets\n192.0.2.0/24\n", "cut off"},
      {"; Some DROP list\n192.0.2.0/24 ; SBL1\n", "cut off"},
      {"{\"cidr\":\"192.0.2.0/24\"}\n{\"type\":\"metadata\",\"records\":2}\n", "cut off"},
      {"[\"192.0.2.0/24\",\n", "cut off"},
      {"192.0.2.1\n0.0.0.0/0\n", "feed:2: the list holds every IPv4 address"},
      {"0.0.0.0/1\n128.0.0.0/1\n", "every IPv4 address"},
      {"::/0\n", "every IPv6 address"}};
  for (const auto& [text, cause] : cases) EXPECT_THAT(objection_of(text), testing::HasSubstr(cause)) << text;

  EXPECT_EQ(list_from("192.0.2.0/24\n224.0.0.0/3").suspicion, "");

  const AddressList two = list_from(kListShapes[0]);
  EXPECT_EQ(objection_to(two, 4), "");
  EXPECT_THAT(objection_to(two, 5), testing::HasSubstr("shrink by more than half, from 5 entries to 2"));

  const ScratchDirectory scratch;
  const std::string whole = read_file(gzipped_file(scratch, kListShapes[0]));
  const std::string cut = scratch.write("cut.gz", whole.substr(0, whole.size() - 6));
  EXPECT_THAT(input_error([&] { read_list_file(cut, "bad", {}); }), testing::HasSubstr("cut off"));
}

TEST(List, AChoiceIsNeverGuessed) {
  const std::string table = "src,dst\n192.0.2.1,198.51.100.1\n192.0.2.3,198.51.100.3\n";
  EXPECT_THAT(input_error([&] { list_from(table); }),
              testing::HasSubstr("'src' and 'dst' both hold addresses"));
  EXPECT_EQ(entries_of(list_from(table, {.columns = {"DST"}})), "198.51.100.1 198.51.100.3");
  EXPECT_EQ(entries_of(list_from(table, {.columns = {"1"}})), "192.0.2.1 192.0.2.3");
  EXPECT_THAT(input_error([&] { list_from(table, {.columns = {"dts"}}); }),
              testing::HasSubstr("no column 'dts'"));

  const std::string saved = "create a hash:ip\nadd a 192.0.2.1\ncreate b hash:ip\nadd b 192.0.2.3\n";
  EXPECT_THAT(input_error([&] { list_from(saved); }), testing::HasSubstr("it holds 2 ipsets"));
  EXPECT_EQ(entries_of(list_from(saved, {.ipsets = {"b"}})), "192.0.2.3");
  EXPECT_THAT(input_error([&] { list_from({"PK\x03\x04\x14\0", 6}); }), testing::HasSubstr("zip"));
}

TEST(List, ANumberBesideAnAddressIsALengthOnlyWhereThatIsClear) {
  const std::pair<std::string, std::string> clear[] = {
      {"192.0.2.77\t9\n198.51.100.8\t8\n203.0.113.4\t30\n", "192.0.2.77 198.51.100.8 203.0.113.4"},
      {"ip,count\n192.0.2.0,24\n", "192.0.2.0"},
      {"ip,len\n192.0.2.1,1500\n192.0.2.3,60\n", "192.0.2.1 192.0.2.3"},
      {"ip,len\n2001:db8::,32\n", "2001:db8::/32"},
      {R"([{"ip":"192.0.2.0","score":24,"length":1500,"why":"denied"}])", "192.0.2.0"},
      {"203.0.113.9 ssh brute force\n", "203.0.113.9"},
      {"create a hash:ip family inet6 netmask 64\nadd a 2001:db8::1\n", "2001:db8::/64"}};
  for (const auto& [text, entries] : clear) {
    const AddressList list = list_from(text);
    EXPECT_EQ(entries_of(list) + list.suspicion, entries) << text;
  }
  for (const char* text : {"192.0.2.4,30\n", "198.51.100.0,22\n", "198.51.100.0;22\n", "2001:db8::,32\n",
                           "192.0.2.1\n192.0.2.0 24\n", "192.0.2.0 24\n198.51.100.7 24\n", "192.0.2.0,x,24\n",
                           "ip,len\n192.0.2.7,24\n", R"({"ip":"192.0.2.7","len":24})"})
    EXPECT_THAT(input_error([&] { list_from(text); }),
                testing::HasSubstr("may or may not hold prefix lengths; write `column"))
        << text;
  EXPECT_EQ(entries_of(list_from("192.0.2.4,30\n", {.columns = {"1", "2"}})), "192.0.2.4/30");
  EXPECT_EQ(entries_of(list_from("192.0.2.4,30\n", {.columns = {"1"}})), "192.0.2.4");
  const std::string object = R"({"ip":"192.0.2.7","len":24})";
  EXPECT_EQ(entries_of(list_from(object, {.columns = {"ip", "len"}})), "192.0.2.0/24");
  EXPECT_EQ(entries_of(list_from(object, {.columns = {"ip"}})), "192.0.2.7");
  EXPECT_THAT(input_error([&] { list_from("create a hash:ip bitmask 255.0.255.0\nadd a 192.0.2.0\n"); }),
              testing::HasSubstr("without gaps"));
}

TEST(List, TheWholeMappedBlockIsNotAllOfIpv4) {
  const AddressList list = list_from("::ffff:0:0/96\n2001:db8::/32\n::ffff:192.0.2.0/24\n");
  EXPECT_EQ(list.ipv4.size(), 0U);
  EXPECT_EQ(list.ipv6.size(), 2U);
  EXPECT_THAT(list.notes.at(0), testing::HasSubstr("a length from 96 to 128"));
}

TEST(List, NoCutOfAnyShapeCrashes) {
  size_t doubted = 0;
  for (const std::string& text : kListShapes) {
    for (size_t size = 0; size < text.size(); ++size) {
      const std::vector<char> exact(text.begin(), text.begin() + static_cast<ptrdiff_t>(size));
      try {
        const AddressList list = list_from({exact.data(), size});
        doubted += list.suspicion.empty() ? 0 : 1;
        // Whatever is believed is near what the whole file says, and never half the Internet.
        for (const sets::Range4& range : list.set->contents().ipv4)
          EXPECT_TRUE(!list.suspicion.empty() || range.last - range.first < 256) << text.substr(0, size);
      } catch (const InputError&) {
        ++doubted;
      }
    }
  }
  EXPECT_GT(doubted, 400U);
}

}  // namespace
}  // namespace weir::test
