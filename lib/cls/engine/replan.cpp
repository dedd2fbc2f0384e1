#include "weir/cls/engine/replan.h"

#include "weir/cls/engine/planner.h"
#include "weir/cls/engine/steps.h"

namespace weir::engine {
namespace {

using namespace std::chrono_literals;

constexpr auto kSlice = 300us;  // how long an update may have to wait
constexpr auto kQuiet = 200ms;  // without updates for this long, any drift is worth mending
constexpr size_t kLongMatchBytes = 256;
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
  const bool worn = slower || index.has_thinned_table() || drift.edits > entries / 16 ||
                    drift.remainder_edits > entries / kEntriesPerEdit;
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

// True once the cursor has reached `end`. `visit` returns whether it met a long rule.
template <class Visit>
bool Replan::walk_slice(size_t end, Visit visit) {
  constexpr size_t kVisitsPerClockReading = 64;
  const auto deadline = Clock::now() + kSlice;
  while (cursor_ < end) {
    const bool was_long = visit(cursor_++);
    if ((was_long || cursor_ % kVisitsPerClockReading == 0) && Clock::now() > deadline) return false;
  }
  return true;
}

bool Replan::sample(const StageRules& rules) {
  return walk_slice(rules.id_limit(), [&](size_t id) {
    const std::optional<StageRule> rule = rules.by_id(static_cast<RuleId>(id));
    if (!rule) return false;
    ranking_.emplace_back(rule->order, rule->id);
    if (sampler_->wants(rule->id)) sampler_->show(*rule);
    return rule->match.size() > kLongMatchBytes;
  });
}

// False if the new index has the rule already.
bool Replan::claim(RuleId id) {
  if (id >= is_filled_.size()) is_filled_.resize(id + 1);
  if (is_filled_[id]) return false;
  is_filled_[id] = true;
  return true;
}

// In winning order, and then whatever has come since the sampling.
bool Replan::fill(const StageRules& rules) {
  IndexWriter writer(stage_, *next_, IndexWriter::Insert);
  const bool filled = walk_slice(ranking_.size() + rules.id_limit(), [&](size_t place) {
    const auto id =
        static_cast<RuleId>(place < ranking_.size() ? ranking_[place].second : place - ranking_.size());
    if (id >= rules.id_limit() || (id < is_filled_.size() && is_filled_[id])) return false;
    const std::optional<StageRule> rule = rules.by_id(id);
    if (!rule) return false;
    claim(id);
    writer.write(*rule);
    if (rule->match.size() <= kLongMatchBytes) return false;
    writer.flush();
    return true;
  });
  writer.flush();
  return filled;
}

void Replan::work(const StageRules& rules) {
  if (phase_ == Phase::Resting) {
    started_ = Clock::now();
    phase_ = Phase::Sampling;
    cursor_ = edits_since_start_ = 0;
    sampler_.emplace(stage_, rules.size());
    ranking_.reserve(rules.size());
  }
  if (phase_ == Phase::Sampling) {
    if (!sample(rules)) return;
    stop_thread_ = std::stop_source();
    plan_ = std::async(std::launch::async,
                       [this, taken = sampler_->take(), stop = stop_thread_.get_token()]() mutable {
                         std::sort(ranking_.begin(), ranking_.end());
                         return make_plan(std::move(taken), stop);
                       });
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
    if (!fill(rules)) return;
    // The plan knows nothing of these edits, so they may call for another.
    next_->set_edits(edits_since_start_);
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
  const size_t edits = update.removed.size() + update.added.size();
  if (edits != 0) last_update_ = Clock::now();
  edits_since_start_ += edits;
  if (!next_) return nullptr;

  IndexWriter eraser(stage_, *next_, IndexWriter::Erase);
  for (const StageRule& rule : update.removed) {
    if (!claim(rule.id)) eraser.write(rule);
    is_filled_[rule.id] = false;
  }
  eraser.flush();
  for (const StageRule& rule : update.added) claim(rule.id);
  IndexWriter(stage_, *next_, IndexWriter::Insert).write(update.added);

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
  ranking_ = decltype(ranking_)();
  is_filled_.clear();
  next_.reset();
  phase_ = Phase::Resting;
  ended_ = Clock::now();
}

}  // namespace weir::engine
