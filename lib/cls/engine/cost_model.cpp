#include "weir/cls/engine/cost_model.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "weir/packet/field_bits.h"

namespace weir::engine {
namespace {

constexpr size_t kMadeUpPackets = 1024;
constexpr uint32_t kUnfit = 0;

// Costs relative to probing a table.
constexpr double kHashedWordCost = 0.08;
constexpr double kCachedLeafCost = 3.5;
constexpr double kUncachedLeafCost = 12;
constexpr double kRowShare = 0.04;  // what each row adds to a leaf's cost

}  // namespace

CostModel::CostModel(const Sample& whole, const std::vector<Order>& level_starts)
    : level_starts_(level_starts),
      leaf_cost_(static_cast<double>(whole.size()) / whole.share > kCachedEntries ? kUncachedLeafCost
                                                                                  : kCachedLeafCost) {
  std::mt19937 random(1);
  const size_t count = std::min(kMadeUpPackets, whole.size());
  for (size_t packet = 0; packet < count; ++packet) {
    const size_t entry = packet * whole.size() / count;
    for (unsigned word = 0; word < kKeyWords; ++word) {
      if (whole.mask[word].empty()) continue;
      packets_[word].push_back(whole.value[word][entry] | (random() & ~whole.mask[word][entry]));
    }
    packet_order_.push_back(whole.order[entry]);
  }
  packet_level_.assign(count, kLevels);
}

uint8_t CostModel::level_of(Order order) const {
  return std::lower_bound(level_starts_.begin(), level_starts_.end(), order) - level_starts_.begin();
}

void CostModel::start(Sample entries) {
  unplaced_ = std::move(entries);
  levels_.resize(unplaced_.size());
  std::transform(unplaced_.order.begin(), unplaced_.order.end(), levels_.begin(),
                 [&](Order order) { return level_of(order); });
}

// A sample shows only its share of each key's rows.
unsigned CostModel::sampled_rows() const {
  return std::max(3U, static_cast<unsigned>(std::lround(kRowsPerKey * unplaced_.share)));
}

void CostModel::hash_unplaced(const KeyMask& hashed) {
  std::vector<ColumnHash::Column> of_entries;
  std::vector<ColumnHash::Column> of_packets;
  for (const unsigned word : Bits(words_of(hashed))) {
    of_entries.push_back({unplaced_.value[word].data(), hashed[word]});
    of_packets.push_back({packets_[word].data(), hashed[word]});
  }
  hashes_.resize(unplaced_.size());
  packet_hashes_.resize(packet_order_.size());
  hasher_.of_many(of_entries, hashes_);
  hasher_.of_many(of_packets, packet_hashes_);
  // No hash may look like kUnfit.
  for (uint32_t& hash : hashes_) hash |= 1;
  for (uint32_t& hash : packet_hashes_) hash |= 1;

  uint32_t* const hashes = hashes_.data();
  for (const unsigned word : Bits(words_of(hashed))) {
    const uint32_t wanted = hashed[word];
    const uint32_t* const masks = unplaced_.mask[word].data();
    for (size_t i = 0, count = hashes_.size(); i < count; ++i)
      hashes[i] &= -static_cast<uint32_t>((masks[i] & wanted) == wanted);
  }
}

CostModel::Estimate CostModel::estimate(const KeyMask& hashed) {
  hash_unplaced(hashed);
  const size_t fit = hashes_.size() - std::count(hashes_.begin(), hashes_.end(), kUnfit);
  loads_.assign(std::bit_ceil(fit * 2 + 2), KeyLoad{});
  const auto load_of = [&, mask = loads_.size() - 1](uint32_t hash) -> KeyLoad& {
    size_t at = uint64_t{hash} * (mask + 1) >> 32;
    while (loads_[at].hash != hash && loads_[at].rows != 0) at = (at + 1) & mask;
    return loads_[at];
  };
  const unsigned most_rows = sampled_rows();

  Estimate result;
  for (size_t i = 0; i < hashes_.size(); ++i) {
    if (hashes_[i] == kUnfit) continue;
    KeyLoad& load = load_of(hashes_[i]);
    if (load.rows == most_rows) {
      hashes_[i] = kUnfit;
      continue;
    }
    result.keys += load.rows == 0 ? 1 : 0;
    load.best_level = load.rows == 0 ? levels_[i] : std::min(load.best_level, levels_[i]);
    load.hash = hashes_[i];
    ++load.rows;
    ++result.taken;
  }

  double visits = 0;
  for (size_t i = 0; i < packet_hashes_.size(); ++i) {
    const KeyLoad& load = load_of(packet_hashes_[i]);
    if (load.rows == 0 || load.best_level > packet_level_[i]) continue;
    const double rows = 1 + (load.rows - 1) / unplaced_.share;
    visits += (std::ceil(rows / kLeafRows) + rows * kRowShare) * leaf_cost_;
  }
  const auto words = std::count_if(hashed.begin(), hashed.end(), [](uint32_t mask) { return mask != 0; });
  result.cost =
      1 + kHashedWordCost * static_cast<double>(words) + visits / static_cast<double>(packet_hashes_.size());
  return result;
}

TablePlan CostModel::place(const KeyMask& hashed) {
  const Estimate expected = estimate(hashed);
  TablePlan table{.hashed = hashed,
                  .keys = static_cast<size_t>(static_cast<double>(expected.keys) / unplaced_.share)};
  std::vector<uint8_t> left(unplaced_.size());
  std::vector<Order> taken;
  for (size_t i = 0; i < left.size(); ++i) {
    left[i] = hashes_[i] == kUnfit ? 1 : 0;
    if (left[i] != 0) continue;
    table.columns |= unplaced_.columns[i];
    taken.push_back(unplaced_.order[i]);
  }
  std::sort(taken.begin(), taken.end());
  for (size_t i = 0; i < packet_order_.size(); ++i) {
    if (std::binary_search(taken.begin(), taken.end(), packet_order_[i]))
      packet_level_[i] = level_of(packet_order_[i]);
  }
  unplaced_.filter(left);
  start(std::move(unplaced_));
  return table;
}

}  // namespace weir::engine
