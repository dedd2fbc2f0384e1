// The round of a plan: copy, make and load, adopt, and unload the one before.
#include "weir/xdp/tier/tier.h"

#include <ctime>
#include <utility>

namespace weir::tier {
namespace {

using namespace std::chrono_literals;

constexpr auto kRetry = 2s;
constexpr auto kPoll = 2ms;
constexpr auto kSamplePoll = 5ms;
constexpr auto kIdle = 100ms;

std::chrono::nanoseconds thread_time() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

template <class Result>
bool is_ready(const std::future<Result>& future) {
  return future.wait_for(0s) == std::future_status::ready;
}

}  // namespace

Tier::Tier(Policy& policy, KernelPlans& kernel, const TierOptions& options)
    : policy_(policy), kernel_(kernel), stream_(policy.part<SampleStream>()), options_(options) {
  policy_.offload_to(this);
}

Tier::~Tier() {
  std::optional<Enforcement> left;
  if (options_.leave_in_force && current_) {
    left = current_->enforcement();
    left->sampling = false;
  }
  kernel_.enforce(left);
  kernel_.pace_stream({});
  policy_.offload_to(nullptr);
}

std::chrono::milliseconds Tier::maintain() noexcept {
  const Clock::time_point now = Clock::now();
  if (std::exchange(changed_, false)) last_change_ = now;
  feed_stream(false);
  try {
    pass_samples_on();
    const std::chrono::milliseconds pause = now < retry_at_ ? kIdle : advance(now);
    return current_ && current_->is_sampling() ? std::min(pause, kSamplePoll) : pause;
  } catch (const std::exception& error) {
    note_failure(error);
    return kIdle;
  }
}

void Tier::note_failure(const std::exception& error) noexcept {
  if (!building_.valid()) {
    copier_.reset();
    next_.reset();
  }
  outdated_ = true;
  retry_at_ = Clock::now() + kRetry;
  try {
    failure_ = error.what();
  } catch (const std::bad_alloc&) {
    failure_ = "out of memory";  // short enough to need none
  }
}

void Tier::catch_up() {
  if (building_.valid()) std::exchange(building_, {}).wait();
  copier_.reset();
  next_.reset();
  if (previous_) retire_previous(true);
  begin();
  const std::chrono::nanoseconds start = thread_time();
  while (!copier_->advance()) continue;
  Built built = build(copier_->take(), next_->side());
  copier_.reset();
  built.work = thread_time() - start;
  adopt(std::move(built));
}

std::chrono::milliseconds Tier::advance(Clock::time_point now) {
  if (previous_) {
    retire_previous(false);
    return kPoll;
  }
  if (!next_) return outdated_ ? begin_when_rested(now) : kIdle;
  if (copier_) {
    copy_slice();
    return 0ms;
  }
  if (is_ready(building_)) adopt(building_.get());
  return kPoll;
}

std::chrono::milliseconds Tier::begin_when_rested(Clock::time_point now) {
  const Clock::time_point due =
      std::min(last_plan_ + options_.rest * work_, std::max(last_plan_ + work_, last_change_ + kQuiet));
  if (now < due) return std::min(std::chrono::ceil<std::chrono::milliseconds>(due - now), kIdle);
  begin();
  return 0ms;
}

void Tier::begin() {
  outdated_ = false;
  work_ = 0ns;
  copier_.emplace(policy_);
  next_ = std::make_unique<PlanVersion>(policy_, copier_->copy(), current_ ? 1 - current_->side() : 0);
  kernel_.forget_exemptions(next_->side());
}

void Tier::copy_slice() {
  if (next_->is_void()) {
    copier_.reset();
    next_.reset();
    return;
  }
  const std::chrono::nanoseconds start = thread_time();
  const bool complete = copier_->advance();
  work_ += thread_time() - start;
  if (!complete) return;
  building_ = std::async(std::launch::async, &Tier::build, this, copier_->take(), next_->side());
  copier_.reset();
}

// It reads nothing that changes, so another thread may call it.
Tier::Built Tier::build(PolicyCopy copy, unsigned side) const {
  Planned planned = make_plan(std::move(copy), kernel_.queues(), limits());
  auto loaded = kernel_.load(side, std::move(planned.plan));
  return {std::move(planned.mapping), std::move(loaded), thread_time()};
}

void Tier::adopt(Built built) {
  if (next_->is_void()) return next_.reset();
  next_->fill(std::move(built.mapping), std::move(built.loaded));
  rewrites_ |= next_->mapping().rewrites;
  if (const std::optional<RulePosition> from = follow_sets(*next_, true)) next_->mark_stale(*from);
  if (options_.samples != nullptr) next_->set_rates(*options_.samples);
  work_ += built.work;
  last_plan_ = Clock::now();
  failure_.clear();
  previous_ = std::exchange(current_, std::move(next_));
  enforce();
}

void Tier::retire_previous(bool wait) {
  if (!unloading_.valid()) {
    unloading_ = std::async(std::launch::async, [&kernel = kernel_, &version = *previous_] {
      kernel.unload(version.side());
      return version.count_slots();
    });
  }
  if (wait) unloading_.wait();
  if (!is_ready(unloading_)) return;
  pass_samples_on(true);
  feed_stream(true);
  previous_->add_counts_to(retired_, unloading_.get());
  previous_.reset();
}

void Tier::tap_will_open() noexcept {
  try {
    pass_samples_on();
  } catch (const std::exception& error) {
    note_failure(error);
  }
}

// `all` empties the ring of what was in it, since a side's samples must not outlive its version.
void Tier::pass_samples_on(bool all) {
  EarlySamples* const samples = options_.samples;
  if (samples == nullptr) return;
  if (const uint64_t generation = samples->generation(); current_ && generation != sample_generation_) {
    current_->set_rates(*samples);
    sample_generation_ = generation;
    enforce();
  }
  uint64_t nameless = 0;
  const uint64_t lost = kernel_.take_samples(all, [&](const PlanSample& sample) {
    const PlanVersion* const version =
        current_ && current_->side() == sample.side ? current_.get() : previous_.get();
    if (version == nullptr || !version->offer(sample, *samples)) ++nameless;
  });
  if (lost + nameless != 0) samples->lose(lost + nameless);
}

}  // namespace weir::tier
