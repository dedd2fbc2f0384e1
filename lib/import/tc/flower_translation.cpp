#include <fmt/core.h>

#include <algorithm>

#include "weir/import/tc/translation.h"
#include "weir/packet/match_text.h"

namespace weir::tc {
namespace {

using Terms = std::map<Field, Term>;

// Narrows the terms to fragments, or to whole packets. Empty if they ask for the opposite.
std::optional<Terms> only_if_fragment(Terms terms, bool fragment) {
  Term& flags = terms.try_emplace(Field::IpFlags, Term{Field::IpFlags, Term::Form::Masked}).first->second;
  const bool wants_fragment = (flags.first & (kFlagFragment | kFlagFirstFragment)) != 0;
  const bool wants_whole = (flags.second & ~flags.first & kFlagFragment) != 0;
  if (fragment ? wants_whole : wants_fragment) return std::nullopt;
  flags.second |= kFlagFragment;
  if (fragment) flags.first |= kFlagFragment;
  return terms;
}

// The matches that together select what the filter does. tc reads no transport header in a fragment, not even
// in the first, and compares zeros in its place. What has met `ct` has been reassembled, though.
std::vector<Terms> matches_of(const Terms& terms) {
  if (terms.contains(Field::CtState)) return {terms};
  Terms outer = terms;
  bool takes_zeros = true;
  for (const Field field :
       {Field::SrcPort, Field::DstPort, Field::TcpFlags, Field::IcmpType, Field::IcmpCode}) {
    if (const auto term = outer.extract(field)) takes_zeros = takes_zeros && term.mapped().first == 0;
  }
  if (outer.size() == terms.size()) return {terms};
  std::vector<Terms> matches;
  if (const auto whole = only_if_fragment(terms, false)) matches.push_back(*whole);
  if (const auto parts = only_if_fragment(outer, true); parts && takes_zeros) matches.push_back(*parts);
  return matches;
}

std::string flower_keys(const Hook& hook, const Filter& filter, Terms terms) {
  Bytes match;
  if (hook.devices.size() > 1 &&
      std::count(hook.devices.begin(), hook.devices.end(), filter.in_device) != 0) {
    append_term(match, {.field = Field::InPort, .form = Term::Form::Name, .name = filter.in_device});
  } else {
    require_no_in_device(hook, filter);
  }
  // The kernel finds fragments inside PPPoE, but not behind labels.
  if (terms.contains(Field::IpFlags))
    terms.try_emplace(Field::EthType,
                      Term{Field::EthType, Term::Form::Range, false, 0x8847, 0x8848, {}, true});
  for (const auto& [field, term] : terms) append_term(match, term);
  return match.empty() ? "" : "match: " + print_match(match);
}

// The kernel keeps a table for each set of masks, and tries them in the order of their making.
std::vector<const Filter*> in_lookup_order(const Priority& priority) {
  using Masks = std::vector<std::pair<Field, FieldValue>>;
  std::map<Masks, size_t> ranks;
  std::vector<std::pair<size_t, const Filter*>> ranked;
  for (const Filter& filter : priority.filters) {
    Masks masks = {{Field::InPort, filter.in_device.empty() ? 0 : 1}};
    for (const auto& [field, term] : filter.flower.terms)
      masks.emplace_back(field, term.form == Term::Form::Range ? ~FieldValue{0} : term.second);
    ranked.emplace_back(ranks.try_emplace(masks, ranks.size()).first->second, &filter);
  }
  std::stable_sort(ranked.begin(), ranked.end(),
                   [](const auto& a, const auto& b) { return a.first < b.first; });
  std::vector<const Filter*> filters;
  filters.reserve(ranked.size());
  for (const auto& [rank, filter] : ranked) filters.push_back(filter);
  return filters;
}

// No flower field says that a tag is absent. So rules are grouped by the most tags that they allow, and a
// rule between the groups sends frames with more on to the next stage.
class FlowerStagePlan {
 public:
  // Whether the rule may go ahead of those with fewer tags: only if no frame could match both.
  bool can_take(const FlowerOptions& options) const {
    return std::all_of(groups_.begin() + options.fewest_tags, groups_.begin() + options.most_tags,
                       [](const auto& group) { return group.empty(); });
  }

  void add(const FlowerOptions& options, PlannedRule rule) {
    groups_[options.most_tags].push_back(std::move(rule));
  }

  void finish(std::vector<PlannedStage>& stages) {
    PlannedStage stage{Kind::Flower, std::move(groups_[2])};
    for (const unsigned tags : {1, 0}) {
      if (groups_[tags].empty()) continue;
      stage.rules.push_back(
          {.keys = fmt::format("match: {{{}: 0/0}}", tags == 0 ? "vlan_id" : "cvlan_id"),
           .effect = Effect{Effect::End::Continue},
           .name = tags == 0 ? "tagged" : "tagged-twice",
           .comment = "as in tc; delete this rule, and those below look behind such tags too"});
      std::move(groups_[tags].begin(), groups_[tags].end(), std::back_inserter(stage.rules));
    }
    stages.push_back(std::move(stage));
    groups_ = {};
  }

 private:
  std::array<std::vector<PlannedRule>, 3> groups_;
};

}  // namespace

void plan_flower(const Hook& hook, Run run, std::vector<PlannedStage>& stages, ScriptListener& listener) {
  FlowerStagePlan plan;
  for (const Priority* priority : run) {
    bool continues = false;
    for (const Filter* filter : in_lookup_order(*priority)) {
      if (!plan.can_take(filter->flower)) {
        if (continues)
          throw InputError(
              "weir cannot express this filter after a `continue` of its priority; give it its own",
              filter->at);
        plan.finish(stages);
      }
      const std::vector<Terms> matches = matches_of(filter->flower.terms);
      if (matches.empty())
        listener.warning(
            filter->at,
            "tc reads no transport header in a fragment, so it never selects this filter; it is left out");
      for (const Terms& terms : matches)
        plan.add(filter->flower, {filter->at, flower_keys(hook, *filter, terms), filter->effect});
      continues |= filter->effect.end == Effect::End::Continue;
    }
    // After flower, `continue` goes on at the next priority.
    if (continues) plan.finish(stages);
  }
  plan.finish(stages);
}

}  // namespace weir::tc
