#include "weir/cls/flower/checks.h"

#include <algorithm>

#include "weir/cls/flower/set_bits.h"
#include "weir/packet/spans.h"

namespace weir::flower {
namespace {

// A list of up to so many keeps its masks, which read fewer bits of the key than ranges do.
constexpr size_t kMostScannedTerms = 8;

[[gnu::always_inline]] inline FieldValue value_in_key(const Term& term, const KeyColumns& keys,
                                                      unsigned packet) {
  FieldValue value = 0;
  for (const KeySlice& slice : term.slices()) {
    value = value << slice.bits | (keys.word[slice.word][packet] >> slice.shift & ~0U >> (32 - slice.bits));
  }
  return value;
}

[[gnu::always_inline]] inline bool meets(const Term& term, const KeyColumns& keys, unsigned packet) {
  if (term.form == Term::Form::Name) return (keys.word[kSetWord][packet] & term.first) != 0;
  const FieldInfo& info = field_info(term.field);
  if ((keys.word[info.presence_word][packet] & info.presence_bits) != info.presence_bits) return false;
  if (info.syntax == Syntax::IpAddress && ((keys.word[kWordTag][packet] & tag::kIpv6) != 0) != term.ipv6)
    return false;
  const FieldValue value = value_in_key(term, keys, packet);
  return term.form == Term::Form::Range ? term.first <= value && value <= term.second
                                        : (value & term.second) == term.first;
}

bool meets_any(std::span<const Term> terms, const KeyColumns& keys, unsigned packet) {
  auto term = terms.begin();
  for (; term != terms.end() && term->form != Term::Form::Range; ++term) {
    if (meets(*term, keys, packet)) return true;
  }
  if (term == terms.end()) return false;
  const bool ipv6 =
      field_info(term->field).syntax == Syntax::IpAddress && (keys.word[kWordTag][packet] & tag::kIpv6) != 0;
  const FieldValue value = value_in_key({.field = term->field, .ipv6 = ipv6}, keys, packet);
  term = std::partition_point(
      term, terms.end(), [&](const Term& range) { return range.ipv6 == ipv6 ? range.second < value : ipv6; });
  return term != terms.end() && meets(*term, keys, packet);
}

}  // namespace

void add_check(Checks& checks, std::span<const Term> terms) {
  std::vector<Term> spans;
  for (const Term& term : terms) {
    const bool searched =
        term.form == Term::Form::Range || (terms.size() > kMostScannedTerms && is_span(term));
    (searched ? spans : checks).push_back(term);
  }
  merge_spans(spans);
  checks.insert(checks.end(), spans.begin(), spans.end());
}

// The pattern has found a negated field to be there.
bool passes(const Checks& checks, const KeyColumns& keys, unsigned packet) noexcept {
  for (auto term = checks.begin(); term != checks.end();) {
    const auto end =
        std::partition_point(term, checks.end(), [&](const Term& next) { return next.field == term->field; });
    if (meets_any({term, end}, keys, packet) == term->negated) return false;
    term = end;
  }
  return true;
}

void add_bits_read(const Checks& checks, KeyMask& bits) {
  for (const Term& term : checks) {
    if (term.form == Term::Form::Name) continue;  // SetMarker answers for those
    const FieldInfo& info = field_info(term.field);
    bits[info.presence_word] |= info.presence_bits;
    if (info.syntax == Syntax::IpAddress) bits[kWordTag] |= tag::kIpv6;
    const FieldValue mask = term.form == Term::Form::Range ? low_bits(term.bits()) : term.second;
    unsigned below = term.bits();
    for (const KeySlice& slice : term.slices()) {
      below -= slice.bits;
      bits[slice.word] |= static_cast<uint32_t>(mask >> below) << slice.shift & slice.mask();
    }
  }
}

}  // namespace weir::flower
