#include "weir/control/file_rules.h"

#include "weir/config/rule_end.h"
#include "weir/config/rule_text.h"
#include "weir/control/state/format.h"

namespace weir::control {

FileRules::FileRules(const Layout& layout, const Config& config)
    : fingerprint(1), names(config.rules.size()) {
  const Treatment* treatment = nullptr;
  std::string treatment_text;
  // It is the same file after a timed rule has ended.
  if (const std::string& timed = config.extras.get<TimedRules>().text; !timed.empty())
    fingerprint = state::checksum(timed, fingerprint);
  for (size_t stage = 0; stage < config.rules.size(); ++stage) {
    fingerprint = state::checksum(layout.stages[stage].name, fingerprint);
    for (const RuleSpec& rule : config.rules[stage]) {
      names[stage].append(1, static_cast<char>(rule.name.size())).append(rule.name);
      if (rule.expires != Deadline()) continue;
      if (rule.treatment != treatment)
        treatment_text = print_actions(rule.treatment->actions) + print_verdict(*rule.treatment);
      treatment = rule.treatment;
      fingerprint += rule.priority;
      for (const ByteView part : {rule.name, rule.match, ByteView(treatment_text)})
        fingerprint = state::checksum(part, fingerprint);
    }
  }
}

}  // namespace weir::control
