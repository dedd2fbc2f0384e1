#include "weir/cls/flower/lowering.h"

#include <algorithm>

#include "weir/base/text.h"
#include "weir/cls/flower/five_tuple.h"
#include "weir/packet/spans.h"

namespace weir::flower {
namespace {

using engine::Pattern;

// A rule's longest list is always expanded. Others are while the product stays within this.
constexpr size_t kPatternBudget = 256;
// A negated mask gives a pattern for each of its bits, up to this many.
constexpr int kMostFlippedBits = 4;
// A longer negated list is searched by halves. A shorter one keeps its masks, which read fewer bits of the
// key.
constexpr size_t kMostScannedTerms = 8;

// Whether one pattern says all that the term does.
bool fits_pattern(const Term& term) {
  return !term.negated &&
         (term.form != Term::Form::Range || field_info(term.field).syntax == Syntax::TransportPort);
}

unsigned bit_width128(FieldValue value) {
  const auto upper = static_cast<uint64_t>(value >> 64);
  return upper != 0 ? 64 + std::bit_width(upper) : std::bit_width(static_cast<uint64_t>(value));
}

// False if nothing could match any more. A range that does not fit gives only the bits that its ends share.
[[gnu::always_inline]] inline bool narrow(Pattern& pattern, const Term& term) {
  if (term.form == Term::Form::Name) return pattern.require(kSetWord, term.first, term.first);
  const FieldInfo& info = field_info(term.field);
  if (!pattern.require(info.presence_word, info.presence_bits, info.presence_bits)) return false;
  if (info.syntax == Syntax::IpAddress &&
      !pattern.require(kWordTag, term.ipv6 ? tag::kIpv6 : 0, tag::kIpv6)) {
    return false;
  }
  if (info.syntax == Syntax::TransportPort && term.form != Term::Form::Masked) {
    return pattern.require_range(info.slices[0].shift, term.first,
                                 term.form == Term::Form::Range ? term.second : term.first);
  }
  const FieldValue mask = term.form == Term::Form::Range
                              ? low_bits(term.bits()) & ~low_bits(bit_width128(term.first ^ term.second))
                              : term.second;
  unsigned below = term.bits();
  for (const KeySlice& slice : term.slices()) {
    below -= slice.bits;
    const auto part = [&](FieldValue whole) {
      return (static_cast<uint32_t>(below == 0 ? whole : whole >> below) & ~0U >> (32 - slice.bits))
             << slice.shift;
    };
    if (!pattern.require(slice.word, part(term.first), part(mask))) return false;
  }
  return true;
}

// The part of a negated field that a pattern can say.
bool narrow_negated(Pattern& pattern, std::span<const Term> terms) {
  uint32_t sets = 0;
  for (const Term& term : terms)
    sets |= term.form == Term::Form::Name ? static_cast<uint32_t>(term.first) : 0;
  const FieldInfo& info = field_info(terms.front().field);
  return pattern.require(info.presence_word, info.presence_bits, info.presence_bits) &&
         pattern.require(kSetWord, 0, sets);
}

void append_as_prefixes(std::vector<Term>& terms, const Term& range) {
  for (FieldValue from = range.first;;) {
    unsigned open = 0;
    while (open < range.bits() && (from >> open & 1) == 0 && (from | low_bits(open + 1)) <= range.second)
      ++open;
    terms.push_back(
        {range.field, Term::Form::Masked, range.ipv6, from, low_bits(range.bits()) & ~low_bits(open)});
    if ((from | low_bits(open)) == range.second) return;
    from = (from | low_bits(open)) + 1;
  }
}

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

// For the terms of a negated field, which the pattern has found to be there.
bool meets_none(std::span<const Term> terms, const KeyColumns& keys, unsigned packet) {
  auto term = terms.begin();
  for (; term != terms.end() && term->form != Term::Form::Range; ++term) {
    if (meets(*term, keys, packet)) return false;
  }
  if (term == terms.end()) return true;
  const bool ipv6 =
      field_info(term->field).syntax == Syntax::IpAddress && (keys.word[kWordTag][packet] & tag::kIpv6) != 0;
  const FieldValue value = value_in_key({.field = term->field, .ipv6 = ipv6}, keys, packet);
  term = std::partition_point(
      term, terms.end(), [&](const Term& range) { return range.ipv6 == ipv6 ? range.second < value : ipv6; });
  return term == terms.end() || term->ipv6 != ipv6 || value < term->first;
}

}  // namespace

bool passes(const Checks& checks, const KeyColumns& keys, unsigned packet) noexcept {
  for (auto term = checks.begin(); term != checks.end();) {
    if (term->negated) {
      const auto end = std::partition_point(term, checks.end(),
                                            [&](const Term& next) { return next.field == term->field; });
      if (!meets_none({term, end}, keys, packet)) return false;
      term = end;
      continue;
    }
    bool met = false;
    for (const Field field = term->field; term != checks.end() && term->field == field; ++term) {
      met = met || meets(*term, keys, packet);
    }
    if (!met) return false;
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

inline bool Lowering::read(TermReader& reader, Term& term) const {
  if (!reader.next(term)) return false;
  if (term.form != Term::Form::Name) return true;
  if (term.names_set()) {
    term = {.field = term.field,
            .form = Term::Form::Name,
            .first = set_bits_.bit_of(term),
            .negated = term.negated};
    return true;
  }
  const auto port = std::find(ports_.begin(), ports_.end(), term.name);
  if (port == ports_.end()) {
    const std::vector<std::string_view> names(ports_.begin(), ports_.end());
    throw InputError("in_port: there is no port " + quote_for_message(term.name) + suggest(term.name, names));
  }
  term = {.field = term.field,
          .first = static_cast<FieldValue>(port - ports_.begin()),
          .second = low_bits(term.bits()),
          .negated = term.negated};
  return true;
}

// The common case: no lists, and no ranges but on ports.
bool Lowering::as_one_pattern(ByteView match, Pattern& pattern) const {
  TermReader reader(match);
  int previous = -1;
  for (Term term; read(reader, term); previous = static_cast<int>(term.field)) {
    if (static_cast<int>(term.field) == previous || !fits_pattern(term) || !narrow(pattern, term))
      return false;
  }
  return true;
}

void Lowering::add_negated_group(std::span<const Term> terms) {
  Group group{terms_.size(), 0, false, false};
  const Term& first = terms.front();
  const Syntax syntax = field_info(first.field).syntax;
  if (syntax == Syntax::TransportPort && std::ranges::all_of(terms, is_span)) {
    for (const Term& left : complement(terms)) terms_.push_back(left);
  } else if (terms.size() == 1 && syntax != Syntax::IpAddress && first.form == Term::Form::Masked &&
             std::popcount(static_cast<uint64_t>(first.second)) <= kMostFlippedBits) {
    for (const unsigned place : Bits(static_cast<uint64_t>(first.second))) {
      const FieldValue bit = FieldValue{1} << place;
      terms_.push_back({first.field, Term::Form::Masked, false, ~first.first & bit, bit});
    }
  } else {
    group.negated = true;
    std::vector<Term> spans;
    for (const Term& term : terms) {
      const bool searched =
          term.form == Term::Form::Range || (terms.size() > kMostScannedTerms && is_span(term));
      (searched ? spans : terms_).push_back(term);
      group.checked |= term.form != Term::Form::Name;
    }
    merge_spans(spans);
    terms_.insert(terms_.end(), spans.begin(), spans.end());
  }
  group.end = terms_.size();
  groups_.push_back(group);
}

void Lowering::group_terms(ByteView match) {
  terms_.clear();
  groups_.clear();
  TermReader reader(match);
  negated_.clear();
  for (Term term; read(reader, term);) {
    if (term.negated) {
      negated_.push_back(term);
      if (reader.unread().starts_with(static_cast<char>(term.field))) continue;
      add_negated_group(negated_);
      negated_.clear();
      continue;
    }
    if (terms_.empty() || terms_.back().field != term.field)
      groups_.push_back({terms_.size(), 0, false, false});
    if (term.form == Term::Form::Range && is_ip_address(field_info(term.field).syntax)) {
      append_as_prefixes(terms_, term);
    } else {
      terms_.push_back(term);
    }
    groups_.back().end = terms_.size();
    groups_.back().checked |= !fits_pattern(terms_.back());
  }
  std::stable_sort(groups_.begin(), groups_.end(),
                   [](const Group& a, const Group& b) { return a.patterns() > b.patterns(); });
  size_t product = 1;
  for (Group& group : groups_) {
    const size_t size = group.patterns();
    group.expanded = product == 1 || size == 1 || product * size <= kPatternBudget;
    group.checked |= !group.expanded;
    if (group.expanded) product *= size;
  }
}

Checks Lowering::admit(RuleId rule, ByteView match) {
  Checks checks;
  if (Pattern unused; lower_five_tuple(match, unused)) return checks;
  Term term;
  for (TermReader reader(match); reader.next(term) && term.field <= kLastFieldWithSets;) {
    if (term.names_set()) set_bits_.admit(rule, term);
  }
  if (Pattern unused; as_one_pattern(match, unused)) return checks;
  group_terms(match);
  for (const Group& group : groups_) {
    if (group.checked) checks.insert(checks.end(), &terms_[group.begin], terms_.data() + group.end);
  }
  return checks;
}

void Lowering::patterns(ByteView match, engine::PatternSink& sink) {
  if (Pattern pattern = blank_; lower_five_tuple(match, pattern) || as_one_pattern(match, pattern)) {
    return sink.add(pattern);
  }
  group_terms(match);
  Pattern start;
  start.partial =
      std::any_of(groups_.begin(), groups_.end(), [](const Group& group) { return group.checked; });
  expand(0, start, sink);
}

void Lowering::expand(size_t group, const Pattern& so_far, engine::PatternSink& sink) const {
  if (group == groups_.size()) return sink.add(so_far);
  if (!groups_[group].expanded) return expand(group + 1, so_far, sink);
  if (groups_[group].negated) {
    const auto terms = std::span(terms_).first(groups_[group].end).subspan(groups_[group].begin);
    if (Pattern pattern = so_far; narrow_negated(pattern, terms)) expand(group + 1, pattern, sink);
    return;
  }
  for (size_t i = groups_[group].begin; i < groups_[group].end; ++i) {
    if (Pattern pattern = so_far; narrow(pattern, terms_[i])) expand(group + 1, pattern, sink);
  }
}

}  // namespace weir::flower
