#include "weir/pipeline/module.h"

#include <fmt/core.h>

#include "weir/base/duration.h"
#include "weir/base/text.h"
#include "weir/config/file_section.h"
#include "weir/config/section.h"
#include "weir/modules/challenge/challenges.h"
#include "weir/pipeline/argument.h"

namespace weir {
namespace {

using challenge::Settings;

struct AmountKey {
  std::string_view name;
  uint64_t Settings::*member;
  uint64_t least;
  uint64_t most;
};
constexpr AmountKey kAmountKeys[] = {{"pps", &Settings::pps, 1, 500'000'000},
                                     {"per_source", &Settings::per_source, 1, 500'000'000},
                                     {"repeats", &Settings::repeats, 0, 500'000'000},
                                     {"sources", &Settings::sources, 4, 1 << 24}};

std::chrono::seconds parse_remember(const Node& node) {
  using namespace std::chrono_literals;
  const std::string_view text = node.text();
  std::chrono::milliseconds time{};
  try {
    time = parse_duration(text);
  } catch (const InputError& error) {
    node.fail(error.what());
  }
  if (time.count() % 1000 != 0 || time < 5s || time > 24h)
    node.fail(fmt::format("remember is {}; expected whole seconds, from 5s to 1d", quote_for_message(text)));
  return std::chrono::duration_cast<std::chrono::seconds>(time);
}

void read_challenge_section(const Node& value, const FileReading& file) {
  const Section section(value, "challenge", {"pps", "per_source", "repeats", "sources", "remember"});
  Settings settings;
  for (const AmountKey& key : kAmountKeys) {
    if (const Node* amount = section.find(key.name))
      settings.*key.member = parse_action_amount(*amount, key.name, key.least, key.most);
  }
  if (const Node* remember = section.find("remember")) settings.remember = parse_remember(*remember);
  file.config.layout.settings.edit<Settings>() = settings;
}

std::string print_challenge_section(const Config& config) {
  const Settings& settings = config.layout.settings.get<Settings>();
  const Settings usual;
  std::string members;
  for (const AmountKey& key : kAmountKeys) {
    if (settings.*key.member != usual.*key.member)
      members += fmt::format(", {}: {}", key.name, settings.*key.member);
  }
  if (settings.remember != usual.remember)
    members += fmt::format(", remember: {}s", settings.remember.count());
  return members.empty() ? "" : fmt::format("challenge: {{{}}}\n", members.substr(2));
}

constexpr FileSection kChallengeSection{.key = "challenge",
                                        .read = read_challenge_section,
                                        .print = print_challenge_section,
                                        .differs = [](const Layout& now, const Layout& next) {
                                          return now.settings.get<Settings>() !=
                                                 next.settings.get<Settings>();
                                        }};

}  // namespace

Module challenge_module() {
  return {.name = "challenge",
          .actions = {&challenge::challenge_syn_type()},
          .sections = {&kChallengeSection},
          .make_policy_part = make_part<challenge::Challenges>};
}

}  // namespace weir
