#include "weir/packet/ct_state.h"

#include <algorithm>

#include "weir/base/error.h"
#include "weir/base/text.h"
#include "weir/packet/value_names.h"

namespace weir {
namespace {

constexpr NamedValue kCtFlags[] = {{"trk", ct::kTracked}, {"new", ct::kNew},   {"est", ct::kEstablished},
                                   {"rel", ct::kRelated}, {"rpl", ct::kReply}, {"inv", ct::kInvalid},
                                   {"snat", ct::kSnat},   {"dnat", ct::kDnat}};

uint32_t ct_flag(std::string_view name) {
  if (const NamedValue* flag = find_name(kCtFlags, name)) return static_cast<uint32_t>(flag->value);
  throw InputError("unknown flag " + quote_for_message(name) +
                   "; expected one of: trk, new, est, rel, rpl, inv, snat, dnat");
}

// What tc refuses too.
bool ct_flags_clash(uint32_t set, uint32_t clear) {
  return (set & clear) != 0 || ((clear & ct::kTracked) != 0 && set != 0) ||
         ((set & ct::kNew) != 0 && (set & (ct::kEstablished | ct::kReply)) != 0) ||
         ((set & ct::kInvalid) != 0 && (set & ~(ct::kInvalid | ct::kTracked)) != 0);
}

}  // namespace

Term parse_ct_flags(std::string_view text) {
  uint32_t set = 0;
  uint32_t clear = 0;
  for (size_t sign = 0; sign < text.size();) {
    const size_t end = std::min(text.find_first_of("+-", sign + 1), text.size());
    if (text[sign] != '+' && text[sign] != '-') throw InputError("each flag needs a sign, as in +trk-new");
    (text[sign] == '+' ? set : clear) |= ct_flag(text.substr(sign + 1, end - sign - 1));
    sign = end;
  }
  if (ct_flags_clash(set, clear))
    throw InputError("no packet can match " + quote_for_message(text) + "; for either, write a list");
  return {.field = Field::CtState, .form = Term::Form::Masked, .first = set, .second = set | clear};
}

std::string print_ct_flags(uint32_t value, uint32_t mask) {
  std::string text;
  if (ct_flags_clash(value & mask, ~value & mask)) return text;
  for (const NamedValue& flag : kCtFlags) {
    if ((mask & flag.value) != 0) text.append((value & flag.value) != 0 ? "+" : "-").append(flag.name);
  }
  return text;
}

bool reads_ct_state(ByteView match) {
  // Most matches hold no such byte anywhere.
  if (match.find(static_cast<char>(Field::CtState)) == ByteView::npos) return false;
  Term term;
  for (TermReader reader(match); reader.next(term);) {
    if (term.field == Field::CtState) return true;
  }
  return false;
}

}  // namespace weir
