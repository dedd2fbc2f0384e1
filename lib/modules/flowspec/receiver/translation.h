// From a route to flower rules. Any thread may use all of this.
#pragma once

#include <map>

#include "weir/client/batch.h"
#include "weir/modules/flowspec/route.h"

namespace weir::flowspec {

struct Redirect {
  client::Verdict verdict = client::Verdict::Forward;  // or Goto
  std::string target;
};

struct TranslationSettings {
  bool any_destination = false;
  uint32_t sample_one_in = 100;
  std::map<std::string, Redirect, std::less<>> redirects;  // by route target, as Actions has them
};

// Reads a list such as "65000:100=forward:lan,192.0.2.1:7=goto:scrub". Throws InputError.
std::map<std::string, Redirect, std::less<>> parse_redirects(std::string_view list);

// A packet meets the flow if it meets any of these. There are at most kMostRulesOfRoute, and none if no
// packet can.
std::vector<Bytes> translate_flow(const Flow& flow);

// Throws InputError, with the reason, if the route is to be left out.
void require_allowed(const Flow& flow, const Actions& actions, const TranslationSettings& settings);

inline bool goes_on(const Actions& actions) { return actions.go_on && !actions.discards(); }

// What the rules of an allowed route do.
struct RuleTreatment {
  // `name` is the route's, and `place` its place among those that go on.
  RuleTreatment(const Actions& route, const TranslationSettings& settings, std::string_view name,
                size_t rules, uint32_t place);

  client::Verdict verdict = client::Verdict::Next;
  std::string target;
  std::string actions;
};

// The match of a rule that goes on, which holds only for packets that have not got to its place yet.
Bytes match_before_place(ByteView match, uint32_t place);

}  // namespace weir::flowspec
