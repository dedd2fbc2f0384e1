#include "weir/config/shadow.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "weir/base/text.h"
#include "weir/cls/registry.h"
#include "weir/config/coverage.h"

namespace weir {
namespace {

constexpr size_t kStepsPerRule = 2048;

// The leading bits that some values share, moved to the top of 128 so that all fields look alike.
class Hull {
 public:
  Hull() = default;
  explicit Hull(std::span<const Coverage::Piece> pieces) : length_(pieces.empty() ? 0 : 128) {
    for (const Coverage::Piece& piece : pieces) {
      const unsigned shift = piece.ipv6 ? 0 : 128 - field_info(piece.field).bits;
      if (&piece == pieces.data()) value_ = piece.low << shift;
      const FieldValue loose = ~(piece.mask << shift) | (piece.low << shift ^ value_);
      const auto upper = static_cast<uint64_t>(loose >> 64);
      length_ = std::min<unsigned>(length_, upper != 0 ? std::countl_zero(upper)
                                                       : 64 + std::countl_zero(static_cast<uint64_t>(loose)));
    }
  }

  // Lengths count singly up to 32 and then in fours, so that a set of them fits one word.
  unsigned step() const { return length_ <= 32 ? length_ : 32 + (length_ - 32) / 4; }

  // Names the child of `parent` for the first bits of this hull.
  uint64_t child(uint64_t parent, unsigned step) const {
    const unsigned length = step <= 32 ? step : 32 + (step - 32) * 4;
    const FieldValue kept = value_ & ~low_bits(128 - length);
    return mix(mix(mix(parent + step + 1) + static_cast<uint64_t>(kept >> 64)) + static_cast<uint64_t>(kept));
  }

 private:
  static uint64_t mix(uint64_t value) {
    value = (value ^ value >> 32) * 0x9e3779b97f4a7c15;
    return (value ^ value >> 29) * 0xbf58476d1ce4e5b9;
  }

  FieldValue value_ = 0;
  unsigned length_ = 0;
};

// Roughly the lowest and the highest value of a field, which rule out most pairs of long lists at a glance.
struct Extent {
  float low;
  float high;
};

// Nothing if sets or masks with gaps leave it open.
std::optional<Extent> extent_of(std::span<const Coverage::Piece> pieces) {
  if (pieces.empty() || pieces.back().scattered || pieces.back().ipv6 != pieces.front().ipv6)
    return std::nullopt;
  const unsigned shift = pieces.front().ipv6 ? 1 : 0;  // or the highest would not fit
  return Extent{static_cast<float>(pieces.front().low >> shift),
                static_cast<float>(pieces.back().high >> shift)};
}

// A trie with a level for each field, in which a rule lies under its hulls. A rule that covers another has,
// in each field, a hull that the other's begins with, so only those paths are searched. Nodes go by the hash
// of their path: a collision only adds a candidate.
class ShadowIndex {
 public:
  explicit ShadowIndex(std::span<const Coverage> rules) : rules_(rules) {
    uint64_t tested = 0;
    for (const Coverage& rule : rules) tested |= rule.tested_fields();
    for (const unsigned field : Bits(tested)) levels_.push_back(static_cast<Field>(field));
    hulls_.resize(levels_.size());
    for (const Coverage& rule : rules) {
      for (const Field field : levels_) extents_.push_back(extent_of(rule.pieces(field)));
    }
  }

  void insert(size_t index) {
    const Coverage& rule = rules_[index];
    std::span<const Coverage::Piece> longest;
    size_t longest_level = 0;
    for (size_t level = 0; level < levels_.size(); ++level) {
      const bool tested = (rule.tested_fields() >> static_cast<unsigned>(levels_[level]) & 1) != 0;
      const auto pieces = tested ? rule.pieces(levels_[level]) : std::span<const Coverage::Piece>();
      hulls_[level] = Hull(pieces);
      if (pieces.size() <= longest.size()) continue;
      longest = pieces;
      longest_level = level;
    }
    // One hull says little about a list, so the rule gets a path for each value of its longest.
    if (longest.empty()) insert_path(index);
    for (const Coverage::Piece& piece : longest) {
      hulls_[longest_level] = Hull({&piece, 1});
      insert_path(index);
    }
  }

  std::optional<size_t> find_cover(size_t index) {
    for (size_t level = 0; level < levels_.size(); ++level) {
      const auto pieces = rules_[index].pieces(levels_[level]);
      hulls_[level] = pieces.empty() ? Hull() : Hull(pieces.first(1));
    }
    budget_ = kStepsPerRule;
    sought_ = index;
    return search(rules_[index], 0, 0);
  }

 private:
  void insert_path(size_t index) {
    uint64_t node = 0;
    for (const Hull& hull : hulls_) {
      steps_below_[node] |= uint64_t{1} << hull.step();
      node = hull.child(node, hull.step());
    }
    leaves_[node].push_back(static_cast<uint32_t>(index));
  }

  std::optional<size_t> search(const Coverage& rule, uint64_t node, size_t level) {
    if (level == levels_.size()) return search_leaf(rule, node);
    const auto steps = steps_below_.find(node);
    if (steps == steps_below_.end()) return std::nullopt;
    for (const unsigned step : Bits(steps->second)) {
      if (step > hulls_[level].step() || budget_ == 0) break;
      --budget_;
      if (const auto found = search(rule, hulls_[level].child(node, step), level + 1)) return found;
    }
    return std::nullopt;
  }

  std::optional<size_t> search_leaf(const Coverage& rule, uint64_t node) {
    const auto leaf = leaves_.find(node);
    if (leaf == leaves_.end()) return std::nullopt;
    for (const uint32_t candidate : leaf->second) {
      if (budget_ == 0) break;
      --budget_;
      if (reaches_as_far(candidate) && rules_[candidate].covers(rule, budget_)) return candidate;
    }
    return std::nullopt;
  }

  bool reaches_as_far(size_t candidate) const {
    for (size_t level = 0; level < levels_.size(); ++level) {
      const std::optional<Extent>& outer = extents_[candidate * levels_.size() + level];
      const std::optional<Extent>& inner = extents_[sought_ * levels_.size() + level];
      if (outer && inner && (outer->low > inner->low || outer->high < inner->high)) return false;
    }
    return true;
  }

  std::span<const Coverage> rules_;
  std::vector<Field> levels_;
  std::vector<std::optional<Extent>> extents_;  // by rule and level
  std::pmr::monotonic_buffer_resource arena_;
  std::pmr::unordered_map<uint64_t, uint64_t> steps_below_{&arena_};
  std::pmr::unordered_map<uint64_t, std::pmr::vector<uint32_t>> leaves_{&arena_};
  // Of the rule at hand.
  size_t sought_ = 0;
  std::vector<Hull> hulls_;
  size_t budget_ = 0;
};

}  // namespace

std::vector<Shadow> find_shadows(std::span<const RuleSpec> rules, std::span<const std::string> ports) {
  std::vector<Coverage> coverages;
  coverages.reserve(rules.size());
  for (const RuleSpec& rule : rules) coverages.emplace_back(rule.match, ports);
  std::vector<size_t> order(rules.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](size_t a, size_t b) { return rules[a].priority < rules[b].priority; });

  ShadowIndex index(coverages);
  std::vector<Shadow> shadows;
  for (const size_t rule : order) {
    // A shadowed rule stays out: whatever it covers, its own cover does too.
    if (const auto cover = index.find_cover(rule)) {
      shadows.push_back({rule, *cover});
    } else {
      index.insert(rule);
    }
  }
  std::sort(shadows.begin(), shadows.end(), [](const Shadow& a, const Shadow& b) { return a.rule < b.rule; });
  return shadows;
}

std::vector<std::string> shadow_warnings(const Config& config) {
  std::vector<std::string> warnings;
  for (size_t stage = 0; stage < config.rules.size(); ++stage) {
    if (config.layout.stages[stage].type != find_stage_type("flower")) continue;
    const std::vector<RuleSpec>& rules = config.rules[stage];
    for (const Shadow& shadow : find_shadows(rules, config.port_names())) {
      const RuleSpec& by = rules[shadow.by];
      warnings.push_back(config.warning(
          config.position(stage, shadow.rule),
          fmt::format(
              "the rule {} is shadowed: {} on line {} takes all its packets first; remove it, or give it a "
              "lower priority number",
              quote_for_message(rules[shadow.rule].name), quote_for_message(by.name), by.line)));
    }
  }
  return warnings;
}

}  // namespace weir
