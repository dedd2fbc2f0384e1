#pragma once

#include <memory>

#include "weir/cls/engine/pattern.h"
#include "weir/cls/engine/view.h"

namespace weir::engine {

class Index;
class Replan;

// A stage whose rules live in the lookup engine. A subclass turns rules into patterns and wraps each View in
// a classifier; this class updates the tables in place, and plans new ones when the rules have drifted.
class EngineStage : public Stage {
 public:
  EngineStage();
  ~EngineStage() override;

  // Must give the same patterns for a rule every time, unless prepare_view is then told to start afresh.
  virtual void patterns(const StageRule& rule, PatternSink& sink) const = 0;

  // The same rule for bit vectors, in fewer parts. It is asked only if the rule's patterns stand in.
  virtual std::vector<Product> products(const StageRule& /*rule*/) const { return {}; }

  std::optional<LookupBound> bound() const override;
  void commit() noexcept override;
  void abort() noexcept override;
  void reclaim(Version oldest_in_use, Version current) noexcept override;
  size_t retired_bytes() const noexcept override;
  Upkeep maintain(const StageRules& rules) override;

 protected:
  // For prepare. With `afresh`, the tables are built anew from all the rules.
  View prepare_view(const StageUpdate& update, bool afresh = false);

 private:
  std::unique_ptr<Index> index_;
  std::unique_ptr<Index> successor_;  // takes over at commit
  std::unique_ptr<Replan> replan_;
  mutable std::optional<LookupBound> bound_;  // once asked for, until the next commit
  Version preparing_ = 0;
  // Replaced indexes, which old classifiers keep alive until the last of those versions is left.
  size_t replaced_bytes_ = 0;
  Version replaced_at_ = 0;
};

}  // namespace weir::engine
