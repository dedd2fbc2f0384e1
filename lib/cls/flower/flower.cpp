#include "weir/cls/flower/flower.h"

#include "weir/base/segmented_array.h"
#include "weir/cls/engine/engine_stage.h"
#include "weir/cls/flower/lowering.h"
#include "weir/packet/ct_state.h"
#include "weir/packet/match_text.h"
#include "weir/packet/satisfiable.h"

namespace weir {
namespace {

// By rule id, and owned by the stage. Only rules with partial patterns have any.
using CheckTable = SegmentedArray<const flower::Checks*>;

class FlowerClassifier final : public Classifier {
 public:
  FlowerClassifier(engine::View view, const CheckTable& checks, const KeyMask& checked_bits,
                   flower::SetMarker sets)
      : view_(std::move(view)),
        checks_(checks),
        checked_bits_(checked_bits),
        checked_words_(words_of(checked_bits)),
        sets_(std::move(sets)) {}

  void classify(const Burst& burst, PacketMask packets, Matches& found) const noexcept override {
    if (!sets_.empty()) sets_.mark(burst, packets);
    CheckRunner verifier(checks_, burst.key);
    view_.lookup({burst.key, packets, verifier, found.rule});
  }
  WordSet words_read() const noexcept override {
    const WordSet words = view_.words_read | checked_words_;
    constexpr WordSet kTagAndAddresses = 1U << kWordTag | 0xffU << kWordSrc0;
    return sets_.empty() ? words : (words | kTagAndAddresses) & ~(1U << flower::kSetWord);
  }
  std::optional<KeyUse> key_use() const noexcept override {
    KeyUse use{view_.bits_read, view_.probes() + sets_.size()};
    for (const unsigned word : Bits(checked_words_)) use.bits[word] |= checked_bits_[word];
    if (!sets_.empty()) sets_.add_bits_read(use.bits);
    use.bits[flower::kSetWord] &= (1U << flower::kFirstSetBit) - 1;
    return use;
  }
  const engine::View& view() const { return view_; }

 private:
  class CheckRunner final : public engine::Verifier {
   public:
    CheckRunner(const CheckTable& checks, const KeyColumns& keys) : checks_(checks), keys_(keys) {}
    bool holds(RuleId rule, unsigned packet) noexcept override {
      return flower::passes(*checks_[rule], keys_, packet);
    }

   private:
    const CheckTable& checks_;
    const KeyColumns& keys_;
  };

  engine::View view_;
  const CheckTable& checks_;
  KeyMask checked_bits_;
  WordSet checked_words_;
  flower::SetMarker sets_;
};

class FlowerStage final : public engine::EngineStage {
 public:
  explicit FlowerStage(std::span<const std::string> ports) : lowering_(ports) {}
  ~FlowerStage() override {
    for (RuleId id = 0; id < checks_.capacity(); ++id) delete checks_[id];
  }

  void admit(RuleId id, ByteView match) override {
    if (match.size() > kMaxMatchBytes) throw InputError("the match is larger than its limit of 4 MiB");
    require_satisfiable(match);
    try {
      flower::Checks checks = lowering_.admit(id, match);
      if (checks.empty()) return;
      checks_.cover(id);
      flower::add_bits_read(checks, checked_bits_);
      checks_[id] = new flower::Checks(std::move(checks));
    } catch (...) {
      lowering_.set_bits().forget(id);
      throw;
    }
  }

  bool reads_connections(ByteView match) const noexcept override { return reads_ct_state(match); }

  void offer_sets(const sets::Catalog& catalog) noexcept override { lowering_.set_bits().offer(catalog); }
  bool reads_set(std::string_view name) const noexcept override { return lowering_.set_bits().reads(name); }

  void commit() noexcept override {
    EngineStage::commit();
    lowering_.set_bits().commit();
  }

  void forget(RuleId id) noexcept override {
    lowering_.set_bits().forget(id);
    if (id < checks_.capacity()) delete std::exchange(checks_[id], nullptr);
  }

  void patterns(const StageRule& rule, engine::PatternSink& sink) const override {
    lowering_.patterns(rule.match, sink);
  }

  std::vector<engine::Product> products(const StageRule& rule) const override {
    return lowering_.products(rule.match);
  }

  std::unique_ptr<Classifier> prepare(const StageUpdate& update) override {
    engine::View view = prepare_view(update);
    return std::make_unique<FlowerClassifier>(std::move(view), checks_, checked_bits_,
                                              lowering_.set_bits().prepare(update));
  }

 private:
  mutable flower::Lowering lowering_;
  CheckTable checks_;
  KeyMask checked_bits_{};
};

class FlowerType final : public StageType {
 public:
  std::string_view name() const override { return "flower"; }
  std::span<const std::string_view> keys() const override { return kKeys; }
  void parse(const Node& rule, const RuleContext& context, Bytes& match) const override {
    if (const Node* fields = rule.find(kKeys[0]))
      parse_match(*fields, context.ports, match, {true, context.sets});
  }
  std::string print(ByteView match) const override {
    return match.empty() ? "" : "match: " + print_match(match);
  }
  std::unique_ptr<Stage> create(std::span<const std::string> ports) const override {
    return std::make_unique<FlowerStage>(ports);
  }

 private:
  static constexpr std::string_view kKeys[] = {"match"};
};

}  // namespace

const engine::View& flower_view(const Classifier& classifier) {
  return dynamic_cast<const FlowerClassifier&>(classifier).view();
}

const StageType& flower_type() {
  static const FlowerType type;
  return type;
}

}  // namespace weir
