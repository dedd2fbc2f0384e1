#include "weir/pmd_afxdp/watcher.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>

#include "weir/base/error.h"

namespace weir {
namespace {

constexpr unsigned kTicksPerLook = std::chrono::seconds(1) / LoadWatch::kPeriod;

}  // namespace

Watcher::Watcher(const Watched& watched, std::vector<unsigned> lcores, Warn warn)
    : watched_(watched),
      lcores_(std::move(lcores)),
      warn_(std::move(warn)),
      worker_watch_(lcores_, warn_),
      queue_watch_(watched.queues.size()),
      loads_(watched.ports.size()) {}

void Watcher::run(const std::stop_token& stop, const std::function<void(const std::string&)>& restart) {
  using Clock = std::chrono::steady_clock;
  const std::stop_callback wake(stop, [this] { link_events_.interrupt(); });
  unsigned ticks = 0;
  unsigned looks_while_stopping = 0;
  bool changed = true;
  for (Clock::time_point next_tick = Clock::now() + LoadWatch::kPeriod; !stop.stop_requested();) {
    const bool is_tick = Clock::now() >= next_tick;
    const bool is_look = is_tick && ++ticks % kTicksPerLook == 0;
    if (is_tick) next_tick = Clock::now() + LoadWatch::kPeriod;
    if (watched_.stopping) {
      if (is_look && ++looks_while_stopping > WorkerWatch::kLooksUntilHung) abandon_workers();
    } else {
      if (changed || is_look) changed = refresh_ports(restart);
      if (is_tick) look_at_load();
      if (is_look) look_at_workers();
      if (is_look) look_at_queues();
    }
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(next_tick - Clock::now());
    changed = link_events_.wait(std::max(left, {})) || changed;
  }
}

// Returns whether to do so again soon.
bool Watcher::refresh_ports(const std::function<void(const std::string&)>& restart) {
  bool soon = false;
  try {
    for (const auto& port : watched_.ports) soon = port->refresh() || soon;
    for (const auto& port : watched_.ports) {
      if (const std::string reason = port->reason_to_restart(); !reason.empty()) restart(reason);
    }
  } catch (const std::exception& error) {
    warn_(error.what());
  }
  return soon;
}

// A thread cannot be cancelled, and its queues cannot be closed under it.
void Watcher::abandon_workers() const {
  warn_("a worker does not stop, so weir ends as if it were killed; `weir cleanup` restores the interfaces");
  std::_Exit(1);
}

std::string Watcher::describe_stall(const QueueReport& queue) {
  return fmt::format("queue {} is stuck: the driver sends nothing, and {} packets wait", queue.id,
                     queue.tx_waiting);
}

void Watcher::look_at_load() {
  std::vector<uint64_t> received(loads_.size());
  for (const Queue& queue : watched_.queues) received[queue.place().port] += queue.report().rx.packets;
  for (size_t port = 0; port < loads_.size(); ++port) {
    try {
      if (const std::optional<bool> busy = loads_[port].look(received[port]))
        watched_.ports[port]->set_busy(*busy);
    } catch (const Error& error) {
      warn_(error.what());
    }
  }
}

// XDP stands in for those that are hung.
void Watcher::look_at_workers() {
  std::vector<uint64_t> progress;
  for (const WorkerQueues& worker : watched_.workers) progress.push_back(worker.progress());
  const std::vector<unsigned> hung_before = hung_lcores();
  worker_watch_.look(progress);
  const std::vector<unsigned> hung = hung_lcores();
  if (hung == hung_before) return;
  try {
    for (const Queue& queue : watched_.queues) {
      watched_.ports[queue.place().port]->set_hung(queue.place().link, queue.report().id,
                                                   std::ranges::count(hung, lcores_[queue.worker()]) != 0);
    }
  } catch (const Error& error) {
    warn_(error.what());
  }
}

void Watcher::look_at_queues() {
  for (const Queue& queue : watched_.queues) {
    const QueueReport now = queue.report();
    const bool could_send = (queue.paths().senders >> queue.place().link & 1) != 0 && hung_lcores().empty();
    const QueueWatch::News news = queue_watch_.look(queue.number(), now, could_send);
    if (news == QueueWatch::News::None) continue;
    warn_(describe_port(watched_.specs[queue.place().port]) + ": " +
          (news == QueueWatch::News::Stuck ? describe_stall(now)
                                           : fmt::format("queue {} sends again", now.id)));
  }
}

}  // namespace weir
