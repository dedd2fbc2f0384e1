#include "weir/packet/spans.h"

#include <algorithm>
#include <bitset>
#include <tuple>

namespace weir {
namespace {

constexpr unsigned kMostEnumeratedBits = 8;

std::vector<Term> spans_named_by(std::span<const Term> terms) {
  std::vector<Term> spans;
  std::bitset<1U << kMostEnumeratedBits> scattered;
  for (const Term& term : terms) {
    if (is_span(term)) {
      spans.push_back(term);
    } else if (has_exact_complement(term)) {
      for (unsigned value = 0; value <= low_bits(term.bits()); ++value) {
        if (term.holds(value)) scattered.set(value);
      }
    }
  }
  for (unsigned value = 0; value < scattered.size(); ++value) {
    if (scattered[value]) spans.push_back({.field = terms.front().field, .first = value});
  }
  merge_spans(spans);
  return spans;
}

}  // namespace

bool is_span(const Term& term) {
  if (term.form != Term::Form::Masked) return term.form != Term::Form::Name;
  const FieldValue open = low_bits(term.bits()) & ~term.second;
  return (open & (open + 1)) == 0;
}

void merge_spans(std::vector<Term>& spans) {
  std::sort(spans.begin(), spans.end(), [](const Term& left, const Term& right) {
    return std::tie(left.ipv6, left.first) < std::tie(right.ipv6, right.first);
  });
  size_t kept = 0;
  for (Term span : spans) {
    span.second = span.highest();
    span.form = Term::Form::Range;
    Term* const last = kept != 0 && spans[kept - 1].ipv6 == span.ipv6 ? &spans[kept - 1] : nullptr;
    if (last != nullptr && (span.first <= last->second || span.first - 1 == last->second)) {
      last->second = std::max(last->second, span.second);
    } else {
      spans[kept++] = span;
    }
  }
  spans.resize(kept);
}

bool has_exact_complement(const Term& term) {
  return is_span(term) || (term.form == Term::Form::Masked && term.bits() <= kMostEnumeratedBits);
}

std::vector<Term> complement(std::span<const Term> terms) {
  const Field field = terms.front().field;
  const std::vector<Term> named = spans_named_by(terms);
  std::vector<Term> left;
  for (const bool ipv6 : {false, true}) {
    if (ipv6 && field_info(field).syntax != Syntax::IpAddress) break;
    const FieldValue top = low_bits(Term{.field = field, .ipv6 = ipv6}.bits());
    const auto leave = [&](FieldValue low, FieldValue high) {
      left.push_back(low == high ? Term{field, Term::Form::Exact, ipv6, low, top}
                                 : Term{field, Term::Form::Range, ipv6, low, high});
    };
    FieldValue next = 0;
    bool reached_top = false;
    for (const Term& span : named) {
      if (span.ipv6 != ipv6) continue;
      if (span.first > next) leave(next, span.first - 1);
      next = span.second + 1;
      reached_top = span.second == top;
    }
    if (!reached_top) leave(next, top);
  }
  return left;
}

std::vector<std::vector<Term>> terms_by_field(ByteView match) {
  std::vector<std::vector<Term>> fields;
  Term term;
  for (TermReader reader(match); reader.next(term);) {
    if (fields.empty() || fields.back().back().field != term.field) fields.emplace_back();
    fields.back().push_back(term);
  }
  return fields;
}

}  // namespace weir
