// Keeps the example files and the list of fields true. tests/manual runs the manual's examples.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include "tests/support/paths.h"
#include "tests/support/process.h"
#include "weir/config/install.h"
#include "weir/config/shadow.h"
#include "weir/packet/parser.h"
#include "weir/packet/value_names.h"

namespace weir::test {
namespace {

void expect_flawless(const Config& config) {
  Policy policy({.ports = config.port_names()});
  install(policy, config);
  EXPECT_THAT(config.warnings, testing::ElementsAre());
  EXPECT_THAT(shadow_warnings(config), testing::ElementsAre());
}

TEST(Manual, ExampleFilesAreFlawless) {
  size_t files = 0;
  for (const auto& entry : std::filesystem::directory_iterator(source_path("config"))) {
    if (entry.path().extension() != ".yaml") continue;
    expect_flawless(load_config(entry.path()));
    ++files;
  }
  EXPECT_GE(files, 3);
}

TEST(Manual, NamesEveryFieldValueAndCause) {
  const std::string page = read_file(source_path("docs/reference/rules.md"));
  std::vector<std::string_view> names(std::begin(kMalformedNames), std::end(kMalformedNames));
  for (const FieldInfo& field : kFields) {
    names.push_back(field.name);
    for (const NamedValue& value : value_names(field.syntax)) names.push_back(value.name);
  }
  for (const NamedValue& value : icmpv6_type_names()) names.push_back(value.name);
  for (const std::string_view name : names)
    EXPECT_TRUE(page.find('`' + std::string(name) + '`') != std::string::npos) << name;
}

TEST(Manual, GivesEveryFieldsNumberAndWidthOnTheWire) {
  const std::string page = read_file(source_path("docs/reference/protocol.md"));
  for (unsigned number = 1; number < kFieldCount; ++number) {
    const std::string cells =
        fmt::format("| `{}` | {} | {} |", kFields[number].name, number, kFields[number].bits);
    EXPECT_TRUE(page.find(cells) != std::string::npos) << cells;
  }
}

}  // namespace
}  // namespace weir::test
