#include "bench/updates/updates_churn.h"

#include <algorithm>
#include <charconv>
#include <numeric>
#include <random>

namespace weir::bench {
namespace {

constexpr std::string_view kChurnStage = "edge";

class NumberedName {
 public:
  explicit NumberedName(uint32_t number)
      : size_(std::to_chars(text_ + 1, std::end(text_), number).ptr - text_) {}
  std::string_view text() const { return {text_, size_}; }

 private:
  char text_[12] = {'r'};
  size_t size_;
};

// Two verdicts, so that a wrong rule is likely to show.
bool rule_drops(uint32_t rule) { return rule % 2 == 0; }

// SplitMix64's mixer: a random number from a count, with no table to miss the cache on.
uint64_t scramble(uint64_t count) {
  uint64_t bits = count * 0x9e3779b97f4a7c15;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return bits ^ bits >> 31;
}

inline ClassBenchRule exact_rule(uint32_t index, uint64_t seed) {
  const uint64_t bits = scramble((seed << 32) + index);
  const auto src_port = static_cast<uint16_t>(bits >> 32);
  const auto dst_port = static_cast<uint16_t>(bits >> 48);
  return {.src = index * 0x9e3779b1,  // odd, so no address comes twice
          .src_length = 32,
          .dst = static_cast<uint32_t>(bits),
          .dst_length = 32,
          .src_port_low = src_port,
          .src_port_high = src_port,
          .dst_port_low = dst_port,
          .dst_port_high = dst_port,
          .protocol = (index & 2) != 0 ? uint8_t{IPPROTO_TCP} : uint8_t{IPPROTO_UDP},
          .protocol_mask = 0xff};
}

}  // namespace

std::vector<ClassBenchRule> make_exact_rules(size_t count, uint64_t seed) {
  std::vector<ClassBenchRule> rules(count);
  for (uint32_t index = 0; index < count; ++index) rules[index] = exact_rule(index, seed);
  return rules;
}

void commit_or_throw(client::Client& client, const client::Batch& batch) {
  const client::Result result = client.commit(batch);
  if (!result.ok()) throw Error("a batch was refused: " + result.errors.front().message);
}

Churn::Churn(std::span<const ClassBenchRule> pool, size_t installed, bool exact, uint64_t seed)
    : pool_(pool), exact_(exact), seed_(seed), draws_(~seed << 32) {
  std::vector<uint32_t> order(pool.size());
  std::iota(order.begin(), order.end(), 0);
  std::shuffle(order.begin(), order.end(), std::mt19937_64(seed));
  spares_.assign(order.begin() + static_cast<ptrdiff_t>(installed), order.end());
  slots_.reserve(installed);
  for (const uint32_t rule : std::span(order).first(installed)) slots_.push_back({rule, next_name_++});
}

void Churn::add(const Slot& slot) {
  if (exact_) {
    const ClassBenchRule rule = exact_rule(slot.rule, seed_);
    match_.clear()
        .equals(Field::SrcIp, rule.src)
        .equals(Field::DstIp, rule.dst)
        .equals(Field::IpProto, rule.protocol);
    match_.equals(Field::SrcPort, rule.src_port_low).equals(Field::DstPort, rule.dst_port_low);
  } else {
    wide_match_.clear();
    append_match(wide_match_, pool_[slot.rule]);
  }
  batch_.add(kChurnStage, {.name = NumberedName(slot.name).text(),
                           .match = exact_ ? match_.bytes() : wide_match_,
                           .verdict = rule_drops(slot.rule) ? client::Verdict::Drop : client::Verdict::Tx,
                           .priority = exact_ ? 1 : 1 + slot.rule});
}

void Churn::load(client::Client& client) {
  batch_.clear();
  for (const Slot& slot : slots_) {
    add(slot);
    if (batch_.size() < kUpdatesPerBatch) continue;
    client.send_part(batch_);
    batch_.clear();
  }
  commit_or_throw(client, batch_);
}

void Churn::commit_batch(client::Client& client) {
  // The client shares the writer's core, so its own cache misses are kept out of the way.
  constexpr size_t kPairs = kUpdatesPerBatch / 2;
  constexpr size_t kAhead = 8;
  std::array<uint32_t, kPairs + kAhead> chosen;
  for (uint32_t& slot : chosen) slot = (scramble(++draws_) >> 32) * slots_.size() >> 32;
  size_t spare_ahead = (next_spare_ + kAhead) % spares_.size();

  batch_.clear();
  for (size_t i = 0; i < kPairs; ++i) {
    __builtin_prefetch(&slots_[chosen[i + kAhead]]);
    if (!exact_) __builtin_prefetch(&pool_[spares_[spare_ahead]]);
    Slot& slot = slots_[chosen[i]];
    batch_.remove(kChurnStage, NumberedName(slot.name).text());
    slot = {std::exchange(spares_[next_spare_], slot.rule), next_name_++};
    add(slot);
    if (++next_spare_ == spares_.size()) next_spare_ = 0;
    if (++spare_ahead == spares_.size()) spare_ahead = 0;
  }
  commit_or_throw(client, batch_);
}

std::vector<Verdict> Churn::expected_verdicts(std::span<const Header> headers) const {
  std::vector<uint32_t> places(slots_.size());
  std::transform(slots_.begin(), slots_.end(), places.begin(), [](const Slot& slot) { return slot.rule; });
  std::sort(places.begin(), places.end());
  std::vector<ClassBenchRule> rules(places.size());
  std::transform(places.begin(), places.end(), rules.begin(), [&](uint32_t place) { return pool_[place]; });

  std::vector<Verdict> verdicts;
  for (const Header& header : headers) {
    const size_t found = linear_search(rules, header);
    verdicts.push_back(found == rules.size()       ? Verdict::Pass
                       : rule_drops(places[found]) ? Verdict::Drop
                                                   : Verdict::Tx);
  }
  return verdicts;
}

}  // namespace weir::bench
