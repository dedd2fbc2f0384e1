#include "weir/config/install.h"

namespace weir {
namespace {

// `index` counts through all the stages.
Position position_of_change(const Config& config, size_t index) {
  size_t stage = 0;
  while (index >= config.rules[stage].size()) index -= config.rules[stage++].size();
  return config.position(stage, index);
}

}  // namespace

void install(Policy& policy, const Config& config) {
  std::vector<Change> changes;
  for (size_t stage = 0; stage < config.rules.size(); ++stage) {
    for (const RuleSpec& rule : config.rules[stage]) {
      changes.push_back({Change::Kind::Add, config.layout.stages[stage].name, rule});
    }
  }

  std::vector<ChangeError> errors;
  try {
    errors = policy.commit({.layout = &config.layout, .changes = changes, .sets = &config.sets});
  } catch (const InputError& error) {
    throw error.in_file(config.file.string());
  }
  if (errors.empty()) return;

  std::string message;
  for (const ChangeError& error : errors) {
    if (!message.empty()) message += '\n';
    message += InputError(error.message, position_of_change(config, error.index))
                   .in_file(config.file.string())
                   .what();
  }
  throw InputError(message);
}

}  // namespace weir
