#include "weir/cls/engine/appraiser.h"

#include <algorithm>
#include <cmath>
#include <random>

namespace weir::engine {
namespace {

constexpr size_t kMadeUpPackets = 1024;
constexpr uint32_t kUnfit = 0;

// Costs relative to probing a table.
constexpr double kHashedWordCost = 0.08;
constexpr double kCachedLeafCost = 3.5;
constexpr double kUncachedLeafCost = 12;
constexpr double kRowShare = 0.04;  // what each row adds to a leaf's cost

uint32_t stir(uint32_t state, uint32_t word) {
  state = (state ^ word) * 0x9e3779b1U;
  return state ^ state >> 15;
}

}  // namespace

Appraiser::Appraiser(const Sample& whole, const std::vector<Order>& level_starts)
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

uint8_t Appraiser::level_of(Order order) const {
  return std::lower_bound(level_starts_.begin(), level_starts_.end(), order) - level_starts_.begin();
}

void Appraiser::start(Sample entries) {
  unplaced_ = std::move(entries);
  levels_.resize(unplaced_.size());
  std::transform(unplaced_.order.begin(), unplaced_.order.end(), levels_.begin(),
                 [&](Order order) { return level_of(order); });
}

// A sample shows only its share of each key's rows.
unsigned Appraiser::sampled_rows() const {
  return std::max(3U, static_cast<unsigned>(std::lround(kRowsPerKey * unplaced_.share)));
}

void Appraiser::hash_unplaced(const KeyMask& hashed) {
  const size_t count = unplaced_.size();
  const size_t packet_count = packet_order_.size();
  hashes_.assign(count, 1);
  packet_hashes_.assign(packet_count, 1);
  uint32_t* const hashes = hashes_.data();
  uint32_t* const packet_hashes = packet_hashes_.data();
  for (unsigned word = 0; word < kKeyWords; ++word) {
    const uint32_t wanted = hashed[word];
    if (wanted == 0) continue;
    const uint32_t* const values = unplaced_.value[word].data();
    const uint32_t* const masks = unplaced_.mask[word].data();
    for (size_t i = 0; i < count; ++i) {
      const uint32_t fits = -static_cast<uint32_t>((hashes[i] != kUnfit) & ((masks[i] & wanted) == wanted));
      hashes[i] = (stir(hashes[i], values[i] & wanted) | 1) & fits;
    }
    const uint32_t* const words = packets_[word].data();
    for (size_t i = 0; i < packet_count; ++i)
      packet_hashes[i] = stir(packet_hashes[i], words[i] & wanted) | 1;
  }
}

Appraiser::Appraisal Appraiser::appraise(const KeyMask& hashed) {
  hash_unplaced(hashed);
  const size_t fit = hashes_.size() - std::count(hashes_.begin(), hashes_.end(), kUnfit);
  tallies_.assign(std::bit_ceil(fit * 2 + 2), Tally{});
  const auto tally_of = [&, mask = tallies_.size() - 1](uint32_t hash) -> Tally& {
    size_t at = uint64_t{hash * 0x85ebca6bU} * (mask + 1) >> 32;
    while (tallies_[at].hash != hash && tallies_[at].rows != 0) at = (at + 1) & mask;
    return tallies_[at];
  };
  const unsigned most_rows = sampled_rows();

  Appraisal result;
  for (size_t i = 0; i < hashes_.size(); ++i) {
    if (hashes_[i] == kUnfit) continue;
    Tally& tally = tally_of(hashes_[i]);
    if (tally.rows == most_rows) {
      hashes_[i] = kUnfit;
      continue;
    }
    result.keys += tally.rows == 0 ? 1 : 0;
    tally.best_level = tally.rows == 0 ? levels_[i] : std::min(tally.best_level, levels_[i]);
    tally.hash = hashes_[i];
    ++tally.rows;
    ++result.taken;
  }

  double visits = 0;
  for (size_t i = 0; i < packet_hashes_.size(); ++i) {
    const Tally& tally = tally_of(packet_hashes_[i]);
    if (tally.rows == 0 || tally.best_level > packet_level_[i]) continue;
    const double rows = 1 + (tally.rows - 1) / unplaced_.share;
    visits += (std::ceil(rows / kLeafRows) + rows * kRowShare) * leaf_cost_;
  }
  const auto words = std::count_if(hashed.begin(), hashed.end(), [](uint32_t mask) { return mask != 0; });
  result.cost =
      1 + kHashedWordCost * static_cast<double>(words) + visits / static_cast<double>(packet_hashes_.size());
  return result;
}

TablePlan Appraiser::place(const KeyMask& hashed) {
  const Appraisal appraisal = appraise(hashed);
  TablePlan table{.hashed = hashed,
                  .keys = static_cast<size_t>(static_cast<double>(appraisal.keys) / unplaced_.share)};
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
