// Single rules as people write them. Readers throw InputError at the place of the mistake; what the printers
// give reads back the same.
#pragma once

#include <deque>
#include <string>
#include <unordered_map>
#include <vector>

#include "weir/cls/stage.h"
#include "weir/pipeline/action.h"
#include "weir/pipeline/spec.h"

namespace weir {

// `drop`, {forward: PORT} and so on, with no listed actions. Checks a port's name, but not a stage's.
Treatment parse_verdict(const Node& verdict, std::span<const std::string> ports);

// One action or a list of them, such as [swap_mac].
// Without a context, the names that they hold are checked at the commit.
std::vector<ActionSpec> parse_actions(const Node& actions, const ActionContext* context = nullptr);

// Reads rule after rule without allocating, once its buffers have grown. Belongs to one thread.
class RuleReader {
 public:
  // Sets name, match, treatment, priority and line. The name and the match last until the next call, and no
  // longer than `rule`. The treatment lasts as long as the reader, and equal treatments have one address. A
  // rule without a name is named after a hash of its content.
  RuleSpec read(const Node& rule, const StageType& type, const RuleContext& context,
                uint32_t default_priority);

  // From now on, actions may name only what these settings declare. They must outlast the reading.
  void know_settings(const TypeMap& settings) { settings_ = &settings; }

  // From now on, a rule may have `until`, which sets `expires`.
  void allow_until() { allows_until_ = true; }

  // Hands over every treatment read so far, at unchanged addresses.
  std::deque<Treatment> release_treatments();

 private:
  const Treatment* read_treatment(const Node& verdict, const Node* actions, const RuleContext& context);

  const TypeMap* settings_ = nullptr;
  bool allows_until_ = false;
  Bytes match_;
  std::string made_name_;
  Bytes treatment_key_;
  std::deque<Treatment> treatments_;
  std::unordered_map<Bytes, const Treatment*> treatments_by_key_;
  const Treatment* last_treatment_ = nullptr;
};

// Each gives one line of YAML in flow style.
std::string print_verdict(const Treatment& treatment);
std::string print_action(const ActionSpec& action);
std::string print_actions(std::span<const ActionSpec> actions);
// Leaves the priority out if it is kFilePriority.
std::string print_rule(const RuleSpec& rule, const StageType& type);

}  // namespace weir
