#include "weir/xdp/tier/grouping.h"

#include <algorithm>
#include <cmath>

#include "weir/cls/sets/address_set.h"
#include "weir/packet/spans.h"

namespace weir::tier {
namespace {

bool is_key_field(Field field) {
  return field == Field::SrcIp || field == Field::DstIp || field == Field::SrcPort || field == Field::DstPort;
}

// About what share of all values the terms take in.
double breadth(std::span<const Term> terms) {
  constexpr double kOfASet = 1e-3;
  double share = 0;
  for (const Term& term : terms) {
    share += term.names_set() ? kOfASet
                              : std::ldexp(static_cast<double>(term.highest() - term.first) + 1,
                                           -static_cast<int>(term.bits()));
  }
  return terms.front().negated ? 1 - std::min(share, 0.5) : share;
}

void add_span(PlanGroup& group, const sets::AnyRange& range, PlanRank rank) {
  if (range.ipv6) return group.wide.push_back({range.first, range.last, rank});
  group.narrow.push_back({static_cast<uint32_t>(range.first), static_cast<uint32_t>(range.last), rank});
}

}  // namespace

void Grouping::read(ByteView match) {
  terms_.clear();
  fields_.clear();
  TermReader reader(match);
  for (Term term; reader.next(term);) terms_.push_back(term);
  for (const Term& term : terms_) {
    if (fields_.empty() || fields_.back().field != term.field)
      fields_.push_back({term.field, {&term, 0}, false, is_key_field(term.field)});
    FieldTerms& field = fields_.back();
    field.terms = {field.terms.data(), field.terms.size() + 1};
    field.has_set = field.has_set || term.names_set();
    field.can_be_key = field.can_be_key && (term.names_set() || is_span(term));
  }
}

template <class Keep>
void Grouping::encode(Keep keep) {
  shared_.clear();
  shared_tests_ = 0;
  for (const FieldTerms& field : fields_) {
    if (!keep(field)) continue;
    for (const Term& term : field.terms) {
      shared_tests_ += term.names_set() ? limits_.tests_in_match + 1 : xdp_tests_for(term);
      if (shared_tests_ > limits_.tests_in_match) return;
      append_term(shared_, term);
    }
  }
}

Fit Grouping::add_exact(PlanRank rank, Holding holding) {
  holding_ = holding;
  Fit best = Fit::TooComplex;
  for (const bool may_open_group : {false, true}) {
    for (const FieldTerms& key : fields_) {
      if (!key.can_be_key) continue;
      encode([&](const FieldTerms& field) { return &field != &key; });
      const Fit fit = add(&key, rank, may_open_group);
      if (fit == Fit::Exact) return fit;
      best = std::max(best, fit);
    }
  }
  encode([](const FieldTerms& /*field*/) { return true; });
  const Fit fit = add(nullptr, rank, true);
  return fit == Fit::Exact ? fit : std::max(best, fit);
}

bool Grouping::add_wider(PlanRank rank, Holding holding) {
  holding_ = holding;
  const FieldTerms* narrowest = nullptr;
  for (const FieldTerms& key : fields_) {
    if (key.can_be_key && (narrowest == nullptr || breadth(key.terms) < breadth(narrowest->terms)))
      narrowest = &key;
  }
  encode([](const FieldTerms& /*field*/) { return false; });
  if (narrowest != nullptr && add(narrowest, rank, true) == Fit::Exact) return true;
  encode([](const FieldTerms& field) { return !field.has_set && field.terms.size() <= 2; });
  return !shared_.empty() && add(nullptr, rank, true) == Fit::Exact;
}

Fit Grouping::add(const FieldTerms* key, PlanRank rank, bool may_open_group) {
  if (shared_tests_ > limits_.tests_in_match) return Fit::TooComplex;
  const size_t spans = key != nullptr ? span_cost(*key) : 0;
  if (spans_ + spans > limits_.spans) return Fit::Full;
  const std::optional<Field> field = key != nullptr ? std::optional(key->field) : std::nullopt;
  auto group = std::find_if(
      groups_.begin() + static_cast<ptrdiff_t>(first_of_stage_), groups_.end(), [&](const PlanGroup& known) {
        return known.key == field && known.match == shared_ && known.holding == holding_;
      });
  if (group == groups_.end()) {
    // A third is kept for groups of a key alone, which can take in any number of wider entries.
    const size_t most = shared_.empty() ? limits_.groups + spare_groups_ : limits_.groups * 2 / 3;
    if (!may_open_group || groups_.size() >= most || tests_ + shared_tests_ > limits_.tests)
      return Fit::TooManyShapes;
    tests_ += shared_tests_;
    group = groups_.insert(group, {.match = shared_, .key = field, .first = rank, .holding = holding_});
  }
  spans_ += spans;
  if (key != nullptr) add_spans(group - groups_.begin(), *key, rank);
  return Fit::Exact;
}

size_t Grouping::span_cost(const FieldTerms& key) {
  // In each family, a negation leaves at most one span more than it names.
  size_t cost = key.terms.front().negated ? 1 + kWideSpanCost : 0;
  for (const Term& term : key.terms) {
    if (!term.names_set()) {
      cost += term.ipv6 ? kWideSpanCost : 1;
    } else if (const auto set = sets_.find(term.name); set != sets_.end()) {
      auto known = set_costs_.find(set->second.get());
      if (known == set_costs_.end()) {
        const sets::Addresses all = set->second->contents();
        known =
            set_costs_.emplace(set->second.get(), all.ipv4.size() + kWideSpanCost * all.ipv6.size()).first;
      }
      cost += known->second;
    }
  }
  return cost;
}

sets::Addresses Grouping::left_by_negation(const FieldTerms& key, PlanRank rank) {
  sets::Addresses left;
  for (const Term& span : complement(key.terms)) left.append({span.first, span.highest(), span.ipv6});
  for (const Term& term : key.terms) {
    if (!term.names_set()) continue;
    note_use(term, rank);
    if (const auto set = sets_.find(term.name); set != sets_.end())
      left = sets::subtract(left, set->second->contents());
  }
  return left;
}

void Grouping::note_use(const Term& set, PlanRank rank) {
  PlanSets::Use& use = plan_sets_.uses[std::string(set.name)];
  use.first = std::min(use.first, rank);
  (set.field == Field::SrcIp ? use.on_source : use.on_destination) = true;
  use.negated = use.negated || set.negated;
}

void Grouping::add_spans(size_t group, const FieldTerms& key, PlanRank rank) {
  const auto add_range = [&](const sets::AnyRange& range) { add_span(groups_[group], range, rank); };
  if (key.terms.front().negated) return left_by_negation(key, rank).view().for_each(add_range);
  for (const Term& term : key.terms) {
    if (term.names_set()) {
      note_use(term, rank);
      plan_sets_.groups[group].sets.emplace(term.name, rank);
    } else {
      add_range({term.first, term.highest(), term.ipv6});
    }
  }
}

PlanSets Grouping::finish() {
  for (auto& [index, with_sets] : plan_sets_.groups) {
    PlanGroup& group = groups_[index];
    group.takes_patches = true;
    with_sets.narrow = flatten(group.narrow);
    with_sets.wide = flatten(group.wide);
    for (const auto& member : with_sets.sets) {
      // A set can be missing only if it came, with its rule, during the copy.
      const auto set = sets_.find(member.first);
      if (set == sets_.end()) continue;
      set->second->contents().view().for_each(
          [&](const sets::AnyRange& range) { add_span(group, range, member.second); });
    }
  }
  return std::move(plan_sets_);
}

}  // namespace weir::tier
