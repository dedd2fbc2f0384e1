// Greedy: again and again, take the table that places the most entries for what it costs a lookup. The best
// table is found by hill climbing, changing the mask of one part of the key at a time. Of those tables, keep
// as many as make the lookup cheapest together with bit vectors for the entries that they leave.
#include "weir/cls/engine/planner.h"

#include <algorithm>
#include <map>

#include "weir/cls/engine/cost_model.h"
#include "weir/cls/engine/remainder.h"

namespace weir::engine {
namespace {

constexpr size_t kStarts = 4;
constexpr size_t kMostPlannedTables = 40;
constexpr size_t kEntriesSurveyed = 2048;
constexpr size_t kCommonMasksTried = 6;
constexpr size_t kFewEntries = 32;

// A part of a key word, and the masks worth trying on it.
struct Dimension {
  unsigned word;
  uint32_t bits;
  std::vector<uint32_t> masks;
};

// The `most` commonest values of `value_at(i)` over some entries.
template <class ValueAt>
auto commonest(size_t entries, size_t most, ValueAt value_at) {
  using Value = decltype(value_at(0));
  std::map<Value, size_t> counts;
  for (size_t i = 0; i < entries; i += entries / kEntriesSurveyed + 1) ++counts[value_at(i)];
  std::vector<Value> values;
  values.reserve(counts.size());
  for (const auto& [value, count] : counts) values.push_back(value);
  std::stable_sort(values.begin(), values.end(),
                   [&](const Value& a, const Value& b) { return counts[a] > counts[b]; });
  values.resize(std::min(most, values.size()));
  return values;
}

Dimension survey(const Sample& entries, unsigned word, uint32_t bits) {
  const std::vector<uint32_t>& masks = entries.mask[word];
  Dimension dimension{word, bits,
                      commonest(masks.size(), kCommonMasksTried, [&](size_t i) { return masks[i] & bits; })};
  uint32_t used = 0;
  for (const uint32_t mask : masks) used |= mask & bits;
  for (unsigned length = 0; length < 32; length += 4) dimension.masks.push_back(used & ~(~0U >> length));
  dimension.masks.push_back(used);
  std::sort(dimension.masks.begin(), dimension.masks.end());
  dimension.masks.erase(std::unique(dimension.masks.begin(), dimension.masks.end()), dimension.masks.end());
  return dimension;
}

class TableSearch {
 public:
  TableSearch(CostModel& model, const std::stop_token& stop) : model_(model), stop_(stop) {
    const Sample& entries = model.unplaced();
    for (unsigned word = kKeyWords; word-- > 0;) {
      if (entries.mask[word].empty()) continue;
      if (word == kWordPorts) {
        dimensions_.push_back(survey(entries, word, 0xffff));
        dimensions_.push_back(survey(entries, word, 0xffff0000));
      } else {
        dimensions_.push_back(survey(entries, word, ~0U));
      }
    }
  }

  KeyMask best() {
    const Sample& entries = model_.unplaced();
    KeyMask shared{};
    for (unsigned word = 0; word < kKeyWords; ++word) {
      if (!entries.mask[word].empty()) shared[word] = ~0U;
      for (const uint32_t mask : entries.mask[word]) shared[word] &= mask;
    }
    // Exact-match rules, the commonest large case, need no search.
    const CostModel::Estimate all_alike = model_.estimate(shared);
    if (all_alike.taken == entries.size() && all_alike.keys * 4 > entries.size() * 3)
      return without_idle_words(shared);

    std::vector<KeyMask> starts = commonest(entries.size(), kStarts, [&](size_t i) {
      KeyMask shape{};
      for (unsigned word = 0; word < kKeyWords; ++word) {
        if (!entries.mask[word].empty()) shape[word] = entries.mask[word][i];
      }
      return shape;
    });
    KeyMask winner = climb(shared);
    for (const KeyMask& start : starts) {
      const KeyMask peak = climb(start);
      if (worth(peak) > worth(winner)) winner = peak;
    }
    return winner;
  }

 private:
  double worth(const KeyMask& hashed) {
    if (stop_.stop_requested()) return 0;
    const auto [known, added] = worths_.try_emplace(hashed);
    if (added) known->second = model_.estimate(hashed).worth();
    return known->second;
  }

  KeyMask without_idle_words(KeyMask hashed) {
    for (unsigned word = 0; word < kKeyWords; ++word) {
      KeyMask fewer = hashed;
      fewer[word] = 0;
      if (worth(fewer) > worth(hashed)) hashed = fewer;
    }
    return hashed;
  }

  KeyMask climb(KeyMask at) {
    for (bool moved = true; moved;) {
      moved = false;
      for (const Dimension& dimension : dimensions_) {
        KeyMask step = at;
        for (const uint32_t mask : dimension.masks) {
          step[dimension.word] = (at[dimension.word] & ~dimension.bits) | mask;
          if (worth(step) <= worth(at)) continue;
          at = step;
          moved = true;
        }
      }
    }
    return at;
  }

  CostModel& model_;
  const std::stop_token& stop_;
  std::vector<Dimension> dimensions_;
  std::map<KeyMask, double> worths_;
};

std::vector<Order> level_starts_of(const std::vector<Order>& orders) {
  std::vector<Order> starts;
  if (orders.empty()) return starts;
  for (size_t level = 1; level < kLevels; ++level) starts.push_back(orders[level * orders.size() / kLevels]);
  return starts;
}

// Entries that need wide leaves get tables of their own, so that a few do not widen the leaves of all.
std::vector<Sample> split_by_width(Sample sample) {
  std::vector<Sample> groups;
  std::vector<uint8_t> wide(sample.size());
  for (size_t i = 0; i < wide.size(); ++i) wide[i] = (sample.columns[i] & ~kNarrowWords) != 0 ? 1 : 0;
  const size_t wide_count = std::count(wide.begin(), wide.end(), 1);
  if (wide_count != 0 && sample.size() - wide_count > kFewEntries) {
    groups.push_back(sample);
    sample.filter(wide);
    for (uint8_t& flag : wide) flag ^= 1;
    groups.back().filter(wide);
  }
  groups.push_back(std::move(sample));
  return groups;
}

// Adds tables for the model's entries, beside `bits` that are in bit vectors already. Returns the bits that
// are there afterwards.
double add_tables(CostModel& model, double bits, std::vector<TablePlan>& tables,
                  const std::stop_token& stop) {
  const auto bits_now = [&] { return bits + model.unplaced().vector_bits(); };
  size_t best_count = tables.size();
  double best_bits = bits_now();
  double least = model.vectors_cost(best_bits);
  // Vectors grow cheaper only in steps, so a table that does not pay may yet lead to one that does.
  const double patience = model.vectors_cost(kBlockBits);
  double tables_cost = 0;
  while (model.unplaced().size() != 0 && tables.size() < kMostPlannedTables && !stop.stop_requested()) {
    const KeyMask hashed = TableSearch(model, stop).best();
    tables_cost += model.estimate(hashed).cost;
    if (tables_cost > least) break;
    tables.push_back(model.place(hashed));
    const double cost = tables_cost + model.vectors_cost(bits_now());
    if (cost > least + patience) break;
    if (cost > least) continue;
    least = cost;
    best_count = tables.size();
    best_bits = bits_now();
  }
  tables.erase(tables.begin() + static_cast<ptrdiff_t>(best_count), tables.end());
  return best_bits;
}

}  // namespace

Plan make_plan(Sample sample, const std::stop_token& stop) {
  sample.sort_by_order();
  Plan plan{.level_starts = level_starts_of(sample.order),
            .entries = static_cast<size_t>(static_cast<double>(sample.size()) / sample.share)};
  if (plan.entries <= Remainder::kMostScanned) return plan;
  CostModel model(sample, plan.level_starts);
  // A few rules that would need checks in a table are better off in the vectors, where they need none.
  std::vector<uint8_t> unchecked(sample.size());
  double bits = 0;
  for (size_t i = 0; i < sample.size(); ++i) {
    unchecked[i] = (sample.is_partial[i] & sample.stands_in[i]) ^ 1;
    if (unchecked[i] == 0 && (i == 0 || sample.order[i] != sample.order[i - 1]))
      bits += 1 / sample.rule_share;
  }
  plan.takes_checks = bits > kLineBits;
  if (plan.takes_checks) {
    bits = 0;
  } else if (bits != 0) {
    sample.filter(unchecked);
  }
  for (Sample& group : split_by_width(std::move(sample))) {
    model.start(std::move(group));
    bits = add_tables(model, bits, plan.tables, stop);
  }
  return plan;
}

}  // namespace weir::engine
