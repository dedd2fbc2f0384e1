#include "weir/cls/u32/u32.h"

#include "weir/cls/engine/bound.h"
#include "weir/cls/engine/engine_stage.h"
#include "weir/cls/u32/classifier.h"
#include "weir/cls/u32/match_text.h"

namespace weir::u32 {
namespace {

// By one packet that starts in the stage's own table, given the tables that each table's rules link to.
size_t most_links_followed(const std::map<uint32_t, std::vector<uint32_t>>& linked_from) {
  std::map<uint32_t, size_t> followed;  // from each table, going one link deeper in each round
  for (unsigned depth = 0; depth < kMaxDepth; ++depth) {
    std::map<uint32_t, size_t> deeper;
    for (const auto& [table, targets] : linked_from) {
      size_t sum = 0;
      for (const uint32_t target : targets) sum += 1 + followed[target];
      deeper[table] = std::min<size_t>(sum, kMaxLinksFollowed);
    }
    followed = std::move(deeper);
  }
  return followed[0];
}

class U32Stage final : public engine::EngineStage {
 public:
  ~U32Stage() override {
    for (RuleId id = 0; id < rules_.capacity(); ++id) delete rules_[id];
  }

  void admit(RuleId id, ByteView match) override {
    decode(match, decoded_);
    rules_.cover(id);
    uint32_t table = 0;
    uint32_t linked_table = 0;
    try {
      table = tables_.acquire(decoded_.table);
      linked_table = tables_.acquire(decoded_.linked_table);
      auto rule = std::make_unique<Rule>(compile(decoded_, table, linked_table));
      usage_.add(*rule);
      rules_[id] = rule.release();
    } catch (...) {
      tables_.release(table);
      tables_.release(linked_table);
      throw;
    }
    links_ += decoded_.link ? 1 : 0;
    ++edits_since_review_;
  }

  void forget(RuleId id) noexcept override {
    const std::unique_ptr<const Rule> rule(std::exchange(rules_[id], nullptr));
    usage_.remove(*rule);
    tables_.release(rule->table);
    tables_.release(rule->linked_table);
    links_ -= rule->link ? 1 : 0;
    ++edits_since_review_;
  }

  void patterns(const StageRule& rule, engine::PatternSink& sink) const override {
    sink.add(layout_.pattern(*rules_[rule.id]));
  }

  std::unique_ptr<Classifier> prepare(const StageUpdate& update) override {
    committed_layout_ = layout_;
    // When every rule is new the tables are built afresh anyway, so a new layout is free.
    const bool afresh = std::exchange(layout_is_poor_, false) || update.added.size() == update.rules.size();
    if (afresh) {
      layout_ = Layout::best_for(usage_);
    } else {
      for (const StageRule& rule : update.added) layout_.extend(*rules_[rule.id]);
    }
    return std::make_unique<U32Classifier>(
        prepare_view(update, afresh), Extractor(layout_.columns_in_use(usage_), usage_.asks_for_tags()),
        rules_,
        U32Classifier::Needs{.links = links_ != 0, .rereading = layout_.keys_without_column(usage_) != 0});
  }

  // Each link that a packet follows takes a lookup in its table, and may take one more back where it was.
  std::optional<LookupBound> bound() const override {
    std::optional<LookupBound> bound = EngineStage::bound();
    if (links_ == 0) return bound;
    std::vector<RuleId> links;
    std::map<uint32_t, std::vector<uint32_t>> linked_from;
    for (RuleId id = 0; id < rules_.capacity(); ++id) {
      if (rules_[id] == nullptr || !rules_[id]->link) continue;
      links.push_back(id);
      linked_from[rules_[id]->table].push_back(rules_[id]->linked_table);
    }
    const size_t lookups = 1 + 2 * most_links_followed(linked_from);
    const bool was_high = bound->steps > LookupBound::kHighSteps;
    bound->steps *= lookups;
    bound->checks *= lookups;
    if (!was_high && bound->steps > LookupBound::kHighSteps)
      engine::blame(*bound, links,
                    "link to tables, and each link that a packet follows takes two more lookups");
    return bound;
  }

  void commit() noexcept override {
    EngineStage::commit();
    committed_layout_.reset();
  }

  void abort() noexcept override {
    EngineStage::abort();
    if (committed_layout_) layout_ = *std::exchange(committed_layout_, std::nullopt);
  }

  // A new layout means new tables, built in one go. It must gain in proportion to the number of rules, so
  // that rebuilds cost a constant amount for each edit.
  Upkeep maintain(const StageRules& rules) override {
    if (edits_since_review_ * 4 > usage_.places().size()) {
      edits_since_review_ = 0;
      const size_t cost = layout_.cost(usage_);
      const size_t least_gain = rules.size() / 4;
      layout_is_poor_ = cost > least_gain && cost > Layout::best_for(usage_).cost(usage_) + least_gain;
    }
    return layout_is_poor_ ? Upkeep::Publishable : EngineStage::maintain(rules);
  }

 private:
  Rules rules_;
  // These count every rule that is admitted and not forgotten, so at least those that a worker can see.
  PlaceUsage usage_;
  TableNumbers tables_;
  size_t links_ = 0;

  Layout layout_;
  std::optional<Layout> committed_layout_;  // during a transaction
  size_t edits_since_review_ = 0;
  bool layout_is_poor_ = false;
  Match decoded_;  // scratch space
};

class U32Type final : public StageType {
 public:
  std::string_view name() const override { return "u32"; }
  std::span<const std::string_view> keys() const override { return kRuleKeys; }
  void parse(const Node& rule, const RuleContext& /*context*/, Bytes& match) const override {
    encode(parse_rule(rule), match);
  }
  std::string print(ByteView match) const override { return print_rule(decoded(match)); }
  bool needs_verdict(ByteView match) const override {
    const std::optional<Link> link = decoded(match).link;
    return !link || link->has_verdict;
  }
  std::unique_ptr<Stage> create(std::span<const std::string> /*ports*/) const override {
    return std::make_unique<U32Stage>();
  }

 private:
  static Match decoded(ByteView bytes) {
    Match match;
    decode(bytes, match);
    return match;
  }
};

}  // namespace
}  // namespace weir::u32

const weir::StageType& weir::u32_type() {
  static const u32::U32Type type;
  return type;
}
