#include "weir/cls/engine/engine_stage.h"

#include "weir/cls/engine/bound.h"
#include "weir/cls/engine/build.h"
#include "weir/cls/engine/replan.h"

namespace weir::engine {

EngineStage::EngineStage() : replan_(std::make_unique<Replan>(*this)) {}
EngineStage::~EngineStage() = default;

View EngineStage::prepare_view(const StageUpdate& update, bool afresh) {
  preparing_ = update.version;
  // When most of the rules are new, the old plan says little, and a fresh build leaves no garbage.
  const size_t kept = update.rules.size() - update.added.size();
  if (afresh || !index_ || update.added.size() > 2 * kept || update.removed.size() > 2 * kept) {
    successor_ = replan_->build_now(update.rules);
    return successor_->view(update.version);
  }

  successor_ = replan_->follow(update);
  if (successor_) return successor_->view(update.version);

  index_->begin(update.version);
  IndexWriter(*this, *index_, IndexWriter::Erase).write(update.removed);
  IndexWriter(*this, *index_, IndexWriter::Insert).write(update.added);
  index_->settle();
  return index_->view(update.version);
}

std::optional<LookupBound> EngineStage::bound() const {
  if (!bound_) bound_ = index_ ? describe_bound(*index_) : LookupBound();
  return bound_;
}

void EngineStage::commit() noexcept {
  bound_.reset();
  if (!successor_) {
    if (index_) index_->commit();
    return;
  }
  replaced_bytes_ += index_ ? index_->used_bytes() : 0;
  replaced_at_ = preparing_;
  index_ = std::move(successor_);
}

void EngineStage::abort() noexcept {
  if (index_) index_->abort();
  successor_.reset();
  replan_->cancel();  // it has followed the update, and cannot go back
}

void EngineStage::reclaim(Version oldest_in_use, Version current) noexcept {
  if (index_) index_->reclaim(oldest_in_use, current);
  if (oldest_in_use >= replaced_at_) replaced_bytes_ = 0;
}

size_t EngineStage::retired_bytes() const noexcept {
  return replaced_bytes_ + (index_ ? index_->retired_bytes() : 0);
}

Stage::Upkeep EngineStage::maintain(const StageRules& rules) {
  return index_ ? replan_->advance(*index_, rules) : Upkeep::Idle;
}

}  // namespace weir::engine
