#include "weir/cls/engine/replan.h"

#include "weir/cls/engine/planner.h"
#include "weir/cls/engine/steps.h"

namespace weir::engine {
namespace {

using namespace std::chrono_literals;

constexpr auto kSlice = 300us;  // how long an update may have to wait
constexpr auto kQuiet = 200ms;  // without updates for this long, any drift is worth mending
constexpr auto kLongestRest = 2s;
constexpr size_t kEntriesPerEdit = 4096;  // how many an edit of the remainder is worth planning anew

}  // namespace

// The worse the drift, the larger the share of the writer's time that mending it may take.
bool Replan::is_due(const Index& index) const {
  const Index::Drift& drift = index.drift();
  if (drift.edits == 0) return false;
  const auto now = Clock::now();
  const auto rested = now - ended_;
  const auto cost = std::max<Clock::duration>(ended_ - started_, 5ms);
  const size_t entries = index.entries();
  const size_t bound = index.bound().total();
  const bool resized = entries > 2 * drift.planned_entries + 16 || entries + 16 < drift.planned_entries / 4;
  if (resized || bound > 2 * drift.planned_steps + 16) return rested > 2 * cost;

  const bool slower = bound > drift.planned_steps + steps::kScan + steps::kTie;
  if (now - last_update_ < kQuiet) return (slower || drift.edits > entries / 2) && rested > 40 * cost;
  // Any rule that came to the remainder or left it may be the one that a fresh plan would turn on.
  const bool worn = slower || drift.edits > entries / 16 || drift.remainder_edits > entries / kEntriesPerEdit;
  return worn && rested > std::min<Clock::duration>(2 * cost, kLongestRest);
}

Stage::Upkeep Replan::advance(const Index& current, const StageRules& rules) {
  if (phase_ == Phase::Resting && !is_due(current)) return Stage::Upkeep::Idle;
  try {
    work(rules);
  } catch (...) {
    cancel();
    throw;
  }
  if (phase_ == Phase::Complete) return Stage::Upkeep::Publishable;
  return phase_ == Phase::Planning || phase_ == Phase::Vectoring ? Stage::Upkeep::Waiting
                                                                 : Stage::Upkeep::Working;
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
    stop_thread_ = std::stop_source();
    plan_ = std::async(std::launch::async, make_plan, sampler_->take(), stop_thread_.get_token());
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
    next_->forget_edits();  // later ones cannot join the vectors
    vectors_ = std::async(std::launch::async, [loose = next_->remainder_to_fill().lend_loose(),
                                               stop = stop_thread_.get_token()]() mutable {
      return build_vectors(in_order(std::exchange(loose, {})), stop);
    });
    phase_ = Phase::Vectoring;
  }
  if (phase_ == Phase::Vectoring) {
    if (vectors_.wait_for(0s) != std::future_status::ready) return;
    next_->remainder_to_fill().adopt(vectors_.get());
    next_->mark_built();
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
  next_->settle();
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
  stop_thread_.request_stop();
  // Each waits for its thread, which stops at its next candidate or axis.
  plan_ = {};
  vectors_ = {};
  sampler_.reset();
  next_.reset();
  phase_ = Phase::Resting;
  ended_ = Clock::now();
}

}  // namespace weir::engine
