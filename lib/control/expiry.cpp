#include "weir/control/expiry.h"

#include <algorithm>
#include <utility>

#include "weir/base/error.h"
#include "weir/client/wire.h"

namespace weir::control {
namespace {

// Deleting this many takes a few milliseconds, which is as long as clients should wait for it.
constexpr size_t kExpirySlice = 4096;

}  // namespace

void Expiry::watch(std::span<const Change> changes) {
  Group group;
  const auto close_group = [&] {
    if (group.count == 0) return;
    heap_.push_back(std::exchange(group, {}));
    reminders_ += heap_.back().count;
    std::push_heap(heap_.begin(), heap_.end(), later);
  };
  for (const Change& change : changes) {
    if (change.rule.expires == Deadline() || change.rule.name.size() > kMaxNameBytes) continue;
    if (change.rule.expires != group.deadline || change.stage != group.stage || group.count == kExpirySlice) {
      close_group();
      group.deadline = change.rule.expires;
      group.stage = change.stage.substr(0, kMaxNameBytes);
    }
    group.names += static_cast<char>(change.rule.name.size());
    group.names += change.rule.name;
    ++group.count;
  }
  close_group();
}

template <class Visit>
void Expiry::for_each_live_name(const Group& group, Visit visit) const {
  const std::optional<size_t> stage = policy_.find_stage(group.stage);
  for (wire::Reader names(group.names); stage && !names.empty();) {
    const std::string_view name = names.short_text();
    const std::optional<RuleInfo> rule = policy_.find_rule(*stage, name);
    if (rule && rule->spec.expires == group.deadline) visit(name);
  }
}

void Expiry::tidy() {
  constexpr size_t kSlack = 65536;
  if (reminders_ <= 2 * reminders_after_tidy_ + kSlack) return;
  for (Group& group : heap_) {
    Bytes live;
    size_t count = 0;
    for_each_live_name(group, [&](std::string_view name) {
      live.append(1, static_cast<char>(name.size())).append(name);
      ++count;
    });
    group.names.swap(live);
    reminders_ -= std::exchange(group.count, count) - count;
  }
  std::erase_if(heap_, [](const Group& group) { return group.count == 0; });
  std::make_heap(heap_.begin(), heap_.end(), later);
  reminders_after_tidy_ = reminders_;
}

std::optional<Deadline> Expiry::next() const {
  if (!due_.empty()) return due_.front().deadline;
  if (!heap_.empty()) return heap_.front().deadline;
  return std::nullopt;
}

void Expiry::expire(Deadline now) {
  size_t count = 0;
  for (const Group& group : due_) count += group.count;
  while (count < kExpirySlice && !heap_.empty() && heap_.front().deadline <= now) {
    due_.emplace_back();  // the only step that can fail
    std::pop_heap(heap_.begin(), heap_.end(), later);
    due_.back() = std::move(heap_.back());
    heap_.pop_back();
    count += due_.back().count;
  }

  std::vector<Change> changes;
  for (const Group& group : due_) {
    for_each_live_name(group, [&](std::string_view name) {
      changes.push_back({Change::Kind::DeleteIfExists, group.stage, {.name = name}});
    });
  }
  if (!changes.empty()) {
    const std::vector<ChangeError> errors = policy_.commit({.changes = changes});
    if (!errors.empty()) throw Error(errors.front().message);
    if (on_expired) on_expired(changes);
  }
  expired_ += changes.size();
  reminders_ -= count;
  reminders_after_tidy_ = std::min(reminders_after_tidy_, reminders_);
  due_.clear();
}

}  // namespace weir::control
