#include "weir/cls/engine/replan.h"

#include "weir/cls/engine/planner.h"

namespace weir::engine {
namespace {

using namespace std::chrono_literals;

constexpr auto kSlice = 300us;  // how long an update may have to wait
constexpr auto kQuiet = 200ms;  // without updates for this long, any drift is worth mending

}  // namespace

// The worse the drift, the larger the share of the writer's time that mending it may take.
bool Replan::is_due(const Index::Drift& drift) const {
  if (drift.edits == 0) return false;
  const auto now = Clock::now();
  const auto rested = now - ended_;
  const auto cost = std::max<Clock::duration>(ended_ - started_, 5ms);
  const bool resized =
      drift.entries > 2 * drift.planned_entries + 16 || drift.entries + 16 < drift.planned_entries / 4;
  if (resized || drift.added_tables > 3) return rested > 2 * cost;
  const bool worn =
      drift.added_tables > 0 || drift.edits > drift.entries / 2 || drift.overflows > drift.entries / 32;
  if (!worn) return false;
  return now - last_update_ > kQuiet ? rested > 2 * cost : rested > 40 * cost;
}

Stage::Upkeep Replan::advance(const Index& current, const StageRules& rules) {
  if (phase_ == Phase::Resting && !is_due(current.drift())) return Stage::Upkeep::Idle;
  try {
    work(rules);
  } catch (...) {
    cancel();
    throw;
  }
  if (phase_ == Phase::Complete) return Stage::Upkeep::Publishable;
  return phase_ == Phase::Planning ? Stage::Upkeep::Waiting : Stage::Upkeep::Working;
}

// True once the cursor has passed every id.
template <class Visit>
bool Replan::walk_slice(const StageRules& rules, Visit visit) {
  constexpr RuleId kIdsPerClockReading = 64;
  const auto deadline = Clock::now() + kSlice;
  while (cursor_ < rules.id_limit()) {
    visit(cursor_++);
    if (cursor_ % kIdsPerClockReading == 0 && Clock::now() > deadline) return false;
  }
  return true;
}

void Replan::work(const StageRules& rules) {
  if (phase_ == Phase::Resting) {
    started_ = Clock::now();
    phase_ = Phase::Sampling;
    cursor_ = 0;
    sampler_.emplace(stage_, rules.size());
  }
  if (phase_ == Phase::Sampling) {
    const bool sampled = walk_slice(rules, [&](RuleId id) {
      if (!sampler_->wants(id)) return;
      if (const auto rule = rules.by_id(id)) sampler_->show(*rule);
    });
    if (!sampled) return;
    stop_planning_ = std::stop_source();
    plan_ = std::async(std::launch::async, make_plan, sampler_->take(), stop_planning_.get_token());
    sampler_.reset();
    phase_ = Phase::Planning;
  }
  if (phase_ == Phase::Planning) {
    if (plan_.wait_for(0s) != std::future_status::ready) return;
    next_ = std::make_unique<Index>(plan_.get());
    cursor_ = 0;
    phase_ = Phase::Filling;
  }
  if (phase_ == Phase::Filling) {
    IndexWriter writer(stage_, *next_, IndexWriter::Insert);
    const bool filled = walk_slice(rules, [&](RuleId id) {
      if (const auto rule = rules.by_id(id)) writer.write(*rule);
    });
    writer.flush();
    if (!filled) return;
    cursor_ = kNoRule;
    phase_ = Phase::Complete;
  }
}

std::unique_ptr<Index> Replan::follow(const StageUpdate& update) {
  last_update_ = Clock::now();
  if (!next_) return nullptr;
  for (const auto direction : {IndexWriter::Erase, IndexWriter::Insert}) {
    IndexWriter writer(stage_, *next_, direction);
    for (const StageRule& rule : direction == IndexWriter::Erase ? update.removed : update.added) {
      if (rule.id < cursor_) writer.write(rule);
    }
    writer.flush();
  }
  if (phase_ != Phase::Complete) return nullptr;
  next_->mark_built();
  std::unique_ptr<Index> complete = std::move(next_);
  cancel();
  return complete;
}

std::unique_ptr<Index> Replan::build_now(const StageRules& rules) {
  cancel();
  const auto start = Clock::now();
  std::unique_ptr<Index> index = build_index(stage_, rules);
  started_ = start;
  ended_ = Clock::now();
  return index;
}

void Replan::cancel() noexcept {
  if (phase_ == Phase::Resting) return;
  stop_planning_.request_stop();
  plan_ = {};  // waits for the thread, which stops at its next candidate
  sampler_.reset();
  next_.reset();
  phase_ = Phase::Resting;
  ended_ = Clock::now();
}

}  // namespace weir::engine
