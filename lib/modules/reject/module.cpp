#include "weir/pipeline/module.h"

#include <fmt/core.h>

#include "weir/base/amount.h"
#include "weir/base/text.h"
#include "weir/config/file_section.h"
#include "weir/config/section.h"
#include "weir/modules/reject/rejection.h"

namespace weir {
namespace {

using reject::Settings;

void read_reject_section(const Node& value, const FileReading& file) {
  constexpr uint64_t kMostPps = 10'000'000;
  const Node& pps = Section(value, "reject", {"pps"}).require("pps", "1k");
  const std::optional<uint64_t> rate = parse_amount(pps.text());
  if (!rate || *rate == 0 || *rate > kMostPps)
    pps.fail(fmt::format("pps: found {}; expected a number from 1 to 10M", quote_for_message(pps.text())));
  file.config.layout.settings.edit<Settings>().pps = *rate;
}

std::string print_reject_section(const Config& config) {
  const Settings& settings = config.layout.settings.get<Settings>();
  return settings == Settings() ? "" : fmt::format("reject: {{pps: {}}}\n", settings.pps);
}

constexpr FileSection kRejectSection{.key = "reject",
                                     .read = read_reject_section,
                                     .print = print_reject_section,
                                     .differs = [](const Layout& now, const Layout& next) {
                                       return now.settings.get<Settings>() != next.settings.get<Settings>();
                                     }};

}  // namespace

Module reject_module() {
  return {.name = "reject",
          .actions = {&reject::reject_type()},
          .sections = {&kRejectSection},
          .make_policy_part = make_part<reject::Rejection>};
}

}  // namespace weir
