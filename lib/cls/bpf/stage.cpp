#include "weir/cls/bpf/stage.h"

#include "weir/cls/bpf/classifier.h"
#include "weir/cls/bpf/lowering.h"
#include "weir/cls/bpf/object_program.h"
#include "weir/cls/bpf/object_rule.h"
#include "weir/cls/engine/bound.h"
#include "weir/cls/engine/engine_stage.h"
#include "weir/cls/engine/steps.h"

namespace weir::bpf {
namespace {

class BpfStage final : public engine::EngineStage {
 public:
  void admit(RuleId id, ByteView match) override {
    Rule rule = compile(Source::decode(match));
    confirmers_.cover(id);
    if (id >= rules_.size()) rules_.resize(id + 1);
    confirmers_[id] = rule.confirmer.get();
    windows_.hold(rule.lowered.windows());
    rules_[id] = std::move(rule);
  }

  void forget(RuleId id) noexcept override {
    windows_.release(rules_[id].lowered.windows());
    objects_.forget(id);
    confirmers_[id] = nullptr;
    rules_[id] = {};
  }

  void patterns(const StageRule& rule, engine::PatternSink& sink) const override {
    rules_[rule.id].lowered.feed(sink);
  }

  std::unique_ptr<Classifier> prepare(const StageUpdate& update) override {
    std::vector<ObjectList::Rule> added;
    for (const StageRule& rule : update.added) {
      if (const ObjectProgram* program = rules_[rule.id].object.get())
        added.push_back({rule.order, rule.id, program});
    }
    next_objects_ = objects_.after(update, std::move(added));
    return std::make_unique<BpfClassifier>(prepare_view(update), windows_.held(), confirmers_, next_objects_);
  }

  std::optional<LookupBound> bound() const override {
    std::optional<LookupBound> bound = EngineStage::bound();
    const std::vector<RuleId> programs = objects_.ids();
    const size_t in_programs = programs.size() * engine::steps::kCheck;
    const bool cost_most = in_programs >= bound->steps || bound->costly.empty();
    bound->steps += in_programs;
    bound->checks += programs.size();
    if (cost_most && bound->steps > LookupBound::kHighSteps)
      engine::blame(*bound, programs, "are eBPF programs, which run one after another");
    return bound;
  }

  void commit() noexcept override {
    EngineStage::commit();
    objects_ = std::move(next_objects_);
  }

  std::vector<RuleMap*> maps(RuleId id) override {
    std::vector<RuleMap*> all;
    if (!rules_[id].object) return all;
    for (NamedMap& map : rules_[id].object->maps()) all.push_back(&map);
    return all;
  }

 private:
  struct Rule {
    Lowered lowered;
    std::unique_ptr<Confirmer> confirmer;
    std::unique_ptr<ObjectProgram> object;
  };

  Rule compile(const Source& source) {
    if (source.kind == Source::Kind::Object) return {.object = load_object_rule(source)};
    const ClassicProgram program = source.classic();
    const bool from_network = source.kind == Source::Kind::NetworkBytecode;
    Rule rule{.lowered = Lowered(program, from_network, windows_)};
    if (rule.lowered.is_partial())
      rule.confirmer = std::make_unique<Confirmer>(Confirmer{ClassicRunner(program), from_network});
    return rule;
  }

  std::vector<Rule> rules_;  // by id
  ConfirmerTable confirmers_;
  WindowTable windows_;
  ObjectList objects_;
  ObjectList next_objects_;
};

}  // namespace

std::unique_ptr<Stage> make_stage() { return std::make_unique<BpfStage>(); }

}  // namespace weir::bpf
