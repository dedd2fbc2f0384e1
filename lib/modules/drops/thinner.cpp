#include "weir/modules/drops/thinner.h"

#include <algorithm>

namespace weir::drops {
namespace {

constexpr size_t kRecordsOfBusySource = 4;

// Calls `visit` with each run of neighbours that are `alike`.
template <class Alike, class Visit>
void for_each_run(std::span<Record> records, Alike alike, Visit visit) {
  while (!records.empty()) {
    size_t size = 1;
    while (size < records.size() && alike(records[0].key, records[size].key)) ++size;
    visit(records.first(size));
    records = records.subspan(size);
  }
}

void absorb(Record& into, const Record& other) {
  into.first = std::min(into.first, other.first);
  into.last = std::max(into.last, other.last);
  into.traffic += other.traffic;
  into.sampled = into.sampled || other.sampled;
}

std::vector<Record> sorted_and_merged(std::vector<Record> records) {
  std::vector<Record*> order;
  order.reserve(records.size());
  for (Record& record : records) order.push_back(&record);
  std::sort(order.begin(), order.end(),
            [](const Record* left, const Record* right) { return left->key < right->key; });
  std::vector<Record> merged;
  for (Record* record : order) {
    if (!merged.empty() && merged.back().key == record->key) {
      absorb(merged.back(), *record);
    } else {
      merged.push_back(std::move(*record));
    }
  }
  return merged;
}

size_t hash_of(const Dropper& by) {
  const std::hash<std::string> hash;
  return (hash(by.stage) * 31 + hash(by.rule)) * 31 + hash(by.cause);
}

}  // namespace

size_t Thinner::Allowance::left(double now, double burst, double rate) {
  spent = std::clamp(spent - (now - at) * rate, 0.0, burst);
  at = now;
  return std::max<size_t>(static_cast<size_t>(burst - spent), 1);
}

// Light records are gathered until they weigh enough. One of them, chosen by weight, then stands for all.
void Thinner::sample(std::span<Record> records, size_t most, std::vector<Record>& out) {
  uint64_t packets = 0;
  for (const Record& record : records) packets += record.traffic.packets;
  const uint64_t enough = records.size() <= most ? 0 : (packets + most - 1) / most;
  std::optional<Record> gathered;
  for (Record& record : records) {
    if (record.traffic.packets >= enough) {
      out.push_back(std::move(record));
      continue;
    }
    if (gathered) {
      gathered->traffic += record.traffic;
      gathered->sampled = true;
      if (random_() % gathered->traffic.packets < record.traffic.packets)
        gathered = {std::move(record.key), record.first, record.last, gathered->traffic, true};
    } else {
      gathered = std::move(record);
    }
    if (gathered->traffic.packets < enough) continue;
    out.push_back(std::move(*gathered));
    gathered.reset();
  }
  if (gathered) out.push_back(std::move(*gathered));
}

std::vector<Record> Thinner::thin(std::vector<Record> records, std::chrono::duration<double> now) {
  const auto same_rule = [](const DropKey& left, const DropKey& right) { return left.by == right.by; };
  const auto same_source = [](const DropKey& left, const DropKey& right) {
    return left.source == right.source;
  };
  records = sorted_and_merged(std::move(records));
  std::vector<Record> by_rule;
  for_each_run(records, same_rule, [&](std::span<Record> of_rule) {
    Allowance& allowance = of_rules_[hash_of(of_rule[0].key.by) % of_rules_.size()];
    const size_t most = allowance.left(now.count(), kRuleBurst, kRuleRate);
    std::vector<Record> by_source;
    for_each_run(of_rule, same_source, [&](std::span<Record> of_source) {
      sample(of_source, of_rule.size() > most ? kRecordsOfBusySource : SIZE_MAX, by_source);
    });
    const size_t before = by_rule.size();
    sample(by_source, most, by_rule);
    allowance.spent += static_cast<double>(by_rule.size() - before);
  });
  // Each rule gets its share first, so that one rule's rare drop is not gathered into another's flood.
  const size_t room = of_all_.left(now.count(), kTotalBurst, kTotalRate);
  size_t rules = 0;
  for_each_run(by_rule, same_rule, [&](std::span<Record> /*of_rule*/) { ++rules; });
  std::vector<Record> kept;
  for_each_run(by_rule, same_rule, [&](std::span<Record> of_rule) {
    sample(of_rule, by_rule.size() > room ? std::max<size_t>(room / rules, 1) : SIZE_MAX, kept);
  });
  if (rules > room) {
    by_rule = std::exchange(kept, {});
    sample(by_rule, room, kept);
  }
  of_all_.spent += static_cast<double>(kept.size());
  std::stable_sort(kept.begin(), kept.end(),
                   [](const Record& left, const Record& right) { return left.last < right.last; });
  return kept;
}

}  // namespace weir::drops
