#include "weir/pipeline/module.h"

#include <fmt/core.h>

#include "weir/base/duration.h"
#include "weir/config/file_section.h"
#include "weir/config/section.h"
#include "weir/modules/fragments/following.h"
#include "weir/modules/fragments/settings.h"

namespace weir {
namespace {

using fragments::Settings;

std::chrono::milliseconds read_hold(const Node& node) {
  constexpr std::chrono::seconds kLongest{60};  // no receiver waits longer
  const std::string_view text = node.text();
  std::chrono::milliseconds hold{};
  try {
    hold = parse_duration(text);
  } catch (const InputError& error) {
    node.fail(error.what());
  }
  if (hold > kLongest) node.fail("hold: expected at most 60s");
  return hold;
}

void read_fragments_section(const Node& value, const FileReading& file) {
  constexpr std::string_view kChoices[] = {"false", "true"};
  const Section section(value, "fragments", {"follow", "hold"});
  Settings& settings = file.config.layout.settings.edit<Settings>();
  if (const Node* follow = section.find("follow"))
    settings.follow = parse_choice(*follow, "follow", kChoices) != 0;
  if (const Node* hold = section.find("hold")) settings.hold = read_hold(*hold);
}

std::string print_fragments_section(const Config& config) {
  const Settings& settings = config.layout.settings.get<Settings>();
  if (settings == Settings()) return "";
  return fmt::format("fragments: {{follow: {}, hold: {}ms}}\n", settings.follow, settings.hold.count());
}

bool fragments_section_differs(const Layout& now, const Layout& next) {
  return now.settings.get<Settings>() != next.settings.get<Settings>();
}

constexpr FileSection kFragmentsSection{.key = "fragments",
                                        .read = read_fragments_section,
                                        .print = print_fragments_section,
                                        .differs = fragments_section_differs};

}  // namespace

Module fragments_module() {
  return {.name = "fragments",
          .sections = {&kFragmentsSection},
          .make_policy_part = make_part<fragments::Following>};
}

}  // namespace weir
