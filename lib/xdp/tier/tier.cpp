// The round of a plan: copy, make and load, adopt, and unload the one before.
#include "weir/xdp/tier/tier.h"

#include <ctime>
#include <utility>

namespace weir::tier {
namespace {

using namespace std::chrono_literals;

constexpr auto kQuiet = 50ms;  // without a change, after which a stream of them is taken to have ended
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

Tier::Tier(Policy& policy, EarlyDropper& kernel, const TierOptions& options)
    : policy_(policy), kernel_(kernel), options_(options) {
  policy_.offload_to(this);
}

Tier::~Tier() {
  if (options_.leave_in_force && current_) {
    kernel_.enforce(current_->side(), current_->limit(), false);
  } else {
    kernel_.enforce(0, 0, false);
  }
  policy_.offload_to(nullptr);
}

std::chrono::milliseconds Tier::maintain() noexcept {
  const Clock::time_point now = Clock::now();
  if (std::exchange(changed_, false)) last_change_ = now;
  try {
    pass_samples_on();
    const std::chrono::milliseconds pause = now < retry_at_ ? kIdle : advance(now);
    return current_ && current_->is_sampling() ? std::min(pause, kSamplePoll) : pause;
  } catch (const std::exception& error) {
    // What is in force is still right. Only speed is lost until the next try.
    if (!building_.valid()) {
      copier_.reset();
      next_.reset();
    }
    outdated_ = true;
    retry_at_ = now + kRetry;
    try {
      failure_ = error.what();
    } catch (const std::bad_alloc&) {
      failure_ = "out of memory";  // short enough to need none
    }
    return kIdle;
  }
}

std::chrono::milliseconds Tier::advance(Clock::time_point now) {
  if (previous_) {
    retire_previous();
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
  outdated_ = false;
  work_ = 0ns;
  if (!policy_.layout().early_drop || !policy_.has_drops()) {
    if (current_ && current_->is_loaded()) previous_ = std::move(current_);
    current_.reset();
    enforce();
    return previous_ ? 0ms : kIdle;
  }
  copier_.emplace(policy_);
  next_ = std::make_unique<PlanVersion>(policy_, copier_->copy(), current_ ? 1 - current_->side() : 0);
  kernel_.forget_exemptions(next_->side());
  return 0ms;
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
  const auto make = [&kernel = kernel_, limits = options_.limits, side = next_->side()](PolicyCopy copy) {
    Planned planned = plan_drops(std::move(copy), kernel.queues(), limits.value_or(kernel.limits()));
    auto loaded = planned.plan.slots != 0 ? kernel.load(side, std::move(planned.plan)) : nullptr;
    return Built{std::move(planned.mapping), std::move(loaded), thread_time()};
  };
  building_ = std::async(std::launch::async, make, copier_->take());
  copier_.reset();
}

void Tier::adopt(Built built) {
  next_->fill(std::move(built.mapping), std::move(built.loaded));
  if (options_.samples != nullptr) next_->set_rates(*options_.samples);
  work_ += built.work;
  last_plan_ = Clock::now();
  failure_.clear();
  if (current_ && current_->is_loaded()) previous_ = std::move(current_);
  current_ = std::move(next_);
  enforce();
}

void Tier::retire_previous() {
  if (!unloading_.valid()) {
    unloading_ = std::async(std::launch::async, [&kernel = kernel_, &version = *previous_] {
      kernel.unload(version.side());
      return version.count_slots();
    });
  }
  if (!is_ready(unloading_)) return;
  pass_samples_on(true);
  previous_->add_counts_to(retired_, unloading_.get());
  previous_.reset();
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
  const uint64_t lost = kernel_.take_samples(all, [&](const DropSample& sample) {
    const PlanVersion* const version =
        current_ && current_->side() == sample.side ? current_.get() : previous_.get();
    if (version == nullptr || !version->offer(sample, *samples)) ++nameless;
  });
  if (lost + nameless != 0) samples->lose(lost + nameless);
}

}  // namespace weir::tier
