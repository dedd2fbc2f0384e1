#include "weir/base/json.h"

#include <gtest/gtest.h>
#include <simdjson.h>

#include <cmath>
#include <random>

#include "weir/base/text.h"

namespace weir {
namespace {

TEST(Json, WritesEachKindOfValue) {
  const std::string line = json_line([](JsonWriter& json) {
    json.field("text", "a\"b");
    json.field("empty", std::string_view());
    json.field("most", UINT64_MAX);
    json.field("negative", -3);
    json.field("byte", uint8_t{7});
    json.field("flag", true);
    json.field("rate", Decimal{1.5, 3});
    json.field("no_rate", Decimal{NAN});
    json.field("absent", null_if_empty(""));
    json.values("list", std::array{1, 2});
    json.object("inner", [&] { json.field_or_null("x", false, 1); });
  });
  EXPECT_EQ(line,
            R"({"text":"a\"b","empty":"","most":18446744073709551615,"negative":-3,"byte":7,"flag":true,)"
            R"("rate":1.500,"no_rate":null,"absent":null,"list":[1,2],"inner":{"x":null}})"
            "\n");
}

TEST(Json, AnyBytesGiveValidJsonAndUtf8ComesBackUnchanged) {
  std::mt19937 random(1);
  simdjson::dom::parser parser;
  for (int round = 0; round < 20'000; ++round) {
    std::string text(random() % 6, '\0');
    for (char& byte : text) byte = static_cast<char>(random());
    const std::string line = json_line([&](JsonWriter& json) { json.field(text, text); });
    simdjson::dom::object object;
    ASSERT_EQ(parser.parse(line).get(object), simdjson::SUCCESS) << line;
    const std::string_view back = object.begin().value().get_string().value();
    ASSERT_EQ(back, is_utf8(text) ? text : as_utf8(text));
  }
  EXPECT_EQ(as_utf8("caf\xe9 \xed\xa0\x80"), "caf\ufffd \ufffd\ufffd\ufffd");
}

}  // namespace
}  // namespace weir
