#include "weir/pipeline/module.h"

#include <fmt/core.h>

#include "weir/base/amount.h"
#include "weir/base/duration.h"
#include "weir/base/text.h"
#include "weir/config/file_section.h"
#include "weir/config/section.h"
#include "weir/modules/drops/drops_daemon.h"

namespace weir {
namespace {

void read_drops_section(const Node& value, const FileReading& file) {
  constexpr uint64_t kSmallest = 1'000'000;
  constexpr uint64_t kLargest = 100'000'000'000;
  drops::Settings& settings = file.config.layout.settings.edit<drops::Settings>();
  if (value.kind() == Node::Kind::Scalar) {
    constexpr std::string_view kSwitch[] = {"false", "true", "off", "on"};
    settings.on = parse_choice(value, "drops", kSwitch) % 2 == 1;
    return;
  }
  const Section section(value, "drops", {"max_size", "max_age"});
  if (const Node* size = section.find("max_size")) {
    settings.max_bytes = parse_amount(size->text()).value_or(0);
    if (settings.max_bytes < kSmallest || settings.max_bytes > kLargest)
      size->fail(
          fmt::format("max_size: found {}; expected bytes from 1M to 100G", quote_for_message(size->text())));
  }
  if (const Node* age = section.find("max_age")) {
    try {
      settings.max_age = parse_duration(age->text());
    } catch (const InputError& error) {
      age->fail(fmt::format("max_age: {}", error.what()));
    }
  }
}

// print_duration would round.
std::string print_exact_age(std::chrono::milliseconds age) {
  std::string text = print_duration(age);
  return parse_duration(text) == age ? text : fmt::format("{}ms", age.count());
}

std::string print_drops_section(const Config& config) {
  const drops::Settings& settings = config.layout.settings.get<drops::Settings>();
  if (settings == drops::Settings()) return "";
  if (!settings.on) return "drops: false\n";
  return fmt::format("drops: {{max_size: {}, max_age: {}}}\n", settings.max_bytes,
                     print_exact_age(settings.max_age));
}

constexpr FileSection kDropsSection{.key = "drops",
                                    .read = read_drops_section,
                                    .print = print_drops_section,
                                    .differs = [](const Layout& now, const Layout& next) {
                                      return now.settings.get<drops::Settings>() !=
                                             next.settings.get<drops::Settings>();
                                    }};

}  // namespace

Module drops_module() {
  return {.name = "drops",
          .sections = {&kDropsSection},
          .make_policy_part = make_part<drops::History>,
          .make_daemon_part = make_part<drops::DropsDaemon>};
}

}  // namespace weir
