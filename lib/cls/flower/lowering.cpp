#include "weir/cls/flower/lowering.h"

#include <algorithm>

#include "weir/base/text.h"
#include "weir/cls/flower/five_tuple.h"
#include "weir/cls/flower/narrow.h"
#include "weir/cls/flower/products.h"
#include "weir/packet/spans.h"

namespace weir::flower {
namespace {

using engine::Pattern;

// A rule's longest list is always expanded. Others are while the product stays within this.
constexpr size_t kPatternBudget = 64;
// A negated mask gives a pattern for each of its bits, up to this many.
constexpr int kMostFlippedBits = 4;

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

}  // namespace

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
    for_each_flipped_bit(first, [&](const Term& flipped) { terms_.push_back(flipped); });
  } else {
    group.negated = true;
    group.checked =
        std::ranges::any_of(terms, [](const Term& term) { return term.form != Term::Form::Name; });
    terms_.insert(terms_.end(), terms.begin(), terms.end());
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
    if (group.checked) add_check(checks, terms_of(group));
  }
  return checks;
}

void Lowering::patterns(ByteView match, engine::PatternSink& sink) {
  if (Pattern pattern = blank_; lower_five_tuple(match, pattern) || as_one_pattern(match, pattern)) {
    return sink.add(pattern);
  }
  group_terms(match);
  Pattern start{.stands_in = true};
  start.partial =
      std::any_of(groups_.begin(), groups_.end(), [](const Group& group) { return group.checked; });
  expand(0, start, sink);
}

std::vector<engine::Product> Lowering::products(ByteView match) {
  group_terms(match);
  ProductMaker maker;
  // The fields that have no check come first, since they cannot be left out.
  for (const bool checked : {false, true}) {
    for (const Group& group : groups_) {
      if (group.checked == checked) maker.add_field(terms_of(group), checked);
    }
  }
  return maker.take();
}

void Lowering::expand(size_t group, const Pattern& so_far, engine::PatternSink& sink) const {
  if (group == groups_.size()) return sink.add(so_far);
  if (!groups_[group].expanded) return expand(group + 1, so_far, sink);
  if (groups_[group].negated) {
    if (Pattern pattern = so_far; narrow_negated(pattern, terms_of(groups_[group])))
      expand(group + 1, pattern, sink);
    return;
  }
  for (size_t i = groups_[group].begin; i < groups_[group].end; ++i) {
    if (Pattern pattern = so_far; narrow(pattern, terms_[i])) expand(group + 1, pattern, sink);
  }
}

}  // namespace weir::flower
