// `action ct` and flower's `ct_state`. weir looks packets up by itself, while in tc one is untracked until it
// has met the action. The imported rules keep that apart with a mark.
#include <fmt/core.h>

#include "weir/base/text.h"
#include "weir/import/tc/filter.h"
#include "weir/import/tc/filter_signs.h"
#include "weir/packet/ct_state.h"

namespace weir::tc {
namespace {

std::string parse_ct_nat(Arguments& arguments, std::string_view action) {
  std::string members;
  if (arguments.take_exact("addr")) members = "ip: " + yaml_quoted(arguments.next("an address"));
  if (arguments.take_exact("port"))
    members.append(members.empty() ? "port: " : ", port: ").append(yaml_quoted(arguments.next("a port")));
  if (members.empty()) arguments.fail("expected `addr ADDRESS`");
  return fmt::format("{{{}: {{{}}}}}", action, members);
}

}  // namespace

void parse_ct(Arguments& arguments, Effect& effect) {
  if (arguments.take_exact("clear")) return effect.actions.push_back("{mark: 0}");
  bool commits = false;
  std::string translation;
  for (;;) {
    if (arguments.take_exact("commit")) {
      commits = true;
    } else if (arguments.take_exact("zone")) {
      if (arguments.number("a zone", Base::AsInC, 0xffff) != 0) arguments.fail("weir has only the zone 0");
    } else if (arguments.take_exact("nat")) {
      if (arguments.take_exact("src")) {
        translation = parse_ct_nat(arguments, "snat");
      } else if (arguments.take_exact("dst")) {
        translation = parse_ct_nat(arguments, "dnat");
      }
    } else if (is_among(arguments.peek(), {"force", "mark", "label", "helper"})) {
      arguments.refuse_next("an option of ct");
    } else {
      break;
    }
  }
  if (!translation.empty() && !commits) arguments.fail("a translation needs `commit`");
  if (commits) effect.actions.push_back(translation.empty() ? "ct_commit" : translation);
  effect.actions.emplace_back("{mark: 1}");
  effect.tracks = true;
}

void parse_ct_state(Arguments& arguments, FlowerOptions& options) {
  const std::string_view text = arguments.next("flags");
  Term state;
  try {
    state = parse_ct_flags(text);
  } catch (const InputError& error) {
    arguments.fail(error.what());
  }
  if ((state.second & ct::kTracked) == 0) arguments.fail("ct_state needs +trk or -trk");
  const bool tracked = (state.first & ct::kTracked) != 0;
  options.terms[Field::Mark] = {Field::Mark, Term::Form::Masked, false, tracked ? 1U : 0U, UINT32_MAX};
  if (tracked) options.terms[Field::CtState] = state;
}

}  // namespace weir::tc
