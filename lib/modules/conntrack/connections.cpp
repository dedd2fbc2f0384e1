#include "weir/modules/conntrack/connections.h"

#include <fmt/core.h>

#include <utility>

#include "weir/base/error.h"

namespace weir::conntrack {
namespace {

bool is_confirmed(Progress now) { return (now & progress::kConfirmed) != 0; }

// The counters are read one after another, so a difference may be below zero for a moment.
uint64_t excess_of(uint64_t more, uint64_t less) { return more - std::min(more, less); }

}  // namespace

Connections::Connections(const Settings& settings, unsigned workers)
    : mappings_(settings.size), table_(settings.size, settings.budget, &mappings_) {
  for (unsigned worker = 0; worker <= workers; ++worker)
    trackers_.push_back(std::make_unique<Tracker>(table_, mappings_, clock_, enforced_, worker == workers));
}

void Connections::succeed(const Connections& before) {
  size_t confirmed = 0;
  before.for_each(
      [&](const Connection& connection) { confirmed += is_confirmed(connection.progress) ? 1 : 0; });
  if (confirmed > table_.size()) {
    throw InputError(
        fmt::format("conntrack: {} connections are established, and `size` is {}; choose a larger one, or "
                    "flush some first",
                    confirmed, table_.size()));
  }
  clock_.follow(before.clock_);
  inherited_ = before.figures();
  may_catch_up_ = true;
  catch_up(before);
  may_catch_up_ = true;
  inherited_.created -= counters_.created.get();
}

void Connections::catch_up(const Connections& before) noexcept {
  if (!std::exchange(may_catch_up_, false)) return;
  const Tick time = now();
  for (uint32_t entry = 0; entry < before.table_.used(); ++entry) {
    const auto found = before.table_.read(entry, time);
    if (!found) continue;
    const Connection& connection = found->second;
    Table::Hit hit;
    if (table_.find(connection.original, time, hit)) {
      if (is_confirmed(hit.progress) || (connection.progress & ~hit.progress) == 0) continue;
      table_.remove(hit.handle, counters_.reopened, counters_);
    }
    take_over(connection, before.mappings_, time);
  }
}

void Connections::take_over(Connection connection, const Mappings& earlier, Tick time) noexcept {
  // Workers go on with the earlier table for a while, so these windows will be out of date.
  if (connection.original.is_tcp()) connection.progress |= progress::kLoose;
  const Tuple leaving = connection.reply.inverse();
  const auto owner = (connection.traits & trait::kMapped) != 0 ? earlier.owner_of(leaving) : std::nullopt;
  const bool mapped =
      owner && mappings_.claim(connection.original, leaving, owner->in_port) == Mappings::Claim::Held;
  if (!mapped) connection.traits &= ~trait::kMapped;
  if (table_.insert(connection, time, counters_) != Table::Insertion::Done && mapped)
    mappings_.release(leaving);
}

void Connections::maintain() noexcept {
  constexpr uint32_t kSlices = 2 * kTicksInSecond;
  constexpr uint32_t kLeastSlice = 4096;
  constexpr uint32_t kMostSlice = 65536;
  const Tick time = now();
  // A capture's clock may leap.
  const uint32_t ticks =
      std::min(time - std::exchange(swept_at_, time), clock_.follows_capture() ? kSlices : 1);
  if (ticks != 0)
    table_.sweep(ticks * std::clamp(table_.used() / kSlices, kLeastSlice, kMostSlice), time, counters_);
}

Figures Connections::figures() const {
  Figures sum{.size = table_.size(),
              .budget = table_.budget(),
              .memory_bytes = table_.memory_bytes() + mappings_.memory_bytes()};
  uint64_t reopened = 0;
  uint64_t confirmed = 0;
  uint64_t confirmed_gone = 0;
  const auto add = [&](const TableCounters& counters) {
    sum.created += counters.created.get();
    sum.expired += counters.expired.get();
    sum.evicted += counters.evicted.get();
    sum.flushed += counters.flushed.get();
    reopened += counters.reopened.get();
    confirmed += counters.confirmed.get();
    confirmed_gone += counters.confirmed_gone.get();
  };
  add(counters_);
  for (const auto& each : trackers_) add(each->counters());
  sum.connections = excess_of(sum.created, sum.expired + sum.evicted + sum.flushed + reopened);
  sum.unconfirmed = excess_of(sum.connections, excess_of(confirmed, confirmed_gone));
  sum.created += inherited_.created;
  sum.expired += inherited_.expired;
  sum.evicted += inherited_.evicted;
  sum.flushed += inherited_.flushed;
  return sum;
}

void Connections::for_each(const std::function<void(const Connection&)>& visit) const {
  const Tick time = now();
  for (uint32_t entry = 0, end = table_.used(); entry < end; ++entry) {
    if (const auto found = table_.read(entry, time)) visit(found->second);
  }
}

size_t Connections::flush(const Filter& filter) {
  may_catch_up_ = false;  // or they would come back
  const Tick time = now();
  size_t count = 0;
  for (uint32_t entry = 0, end = table_.used(); entry < end; ++entry) {
    const auto found = table_.read(entry, time);
    if (found && filter(found->second) && table_.remove(found->first, counters_.flushed, counters_)) ++count;
  }
  return count;
}

bool Connections::find_plain(const Tuple& tuple, Table::Hit& hit) const noexcept {
  return table_.find(tuple, now(), hit) && hit.other == tuple.inverse() &&
         state_of(tuple, hit.progress) == State::Established;
}

bool Connections::is_established_and_untranslated(const Tuple& tuple) const noexcept {
  Table::Hit hit;
  return find_plain(tuple, hit);
}

void Connections::hand_over(const Tuple& tuple) noexcept {
  if (Table::Hit hit; tuple.is_tcp() && table_.find(tuple, now(), hit))
    table_.add_progress(hit.handle, progress::kCarried);
}

bool Connections::keep_alive(const Tuple& tuple, const Settings& settings) noexcept {
  Table::Hit hit;
  if (!find_plain(tuple, hit)) return false;
  table_.add_progress(hit.handle, tuple.is_tcp() ? progress::kCarried : progress::kRepeated);
  table_.advance(hit.handle, tuple, hit.reply, {}, settings, now(), counters_);
  return true;
}

}  // namespace weir::conntrack
