#include "weir/cls/engine/cost_model.h"

#include <algorithm>
#include <cmath>
#include <random>
#include <unordered_map>

#include "weir/cls/engine/remainder.h"
#include "weir/packet/field_bits.h"

namespace weir::engine {
namespace {

constexpr size_t kMadeUpPackets = 1024;
constexpr uint32_t kUnfit = 0;

constexpr double kProbeCost = 3;
constexpr double kHashedWordCost = 0.2;
constexpr double kLeafCost = 9;
constexpr double kRowCost = 0.4;  // what each row adds to a leaf's
constexpr double kCheckCost = 40;
constexpr double kAxisCost = 2;    // to find a packet's interval
constexpr double kLineCost = 0.8;  // of one axis in one block
constexpr double kBlockCost = 4;
constexpr double kAxisFactorWithoutAvx512 = 2;
constexpr double kUncachedFactor = 2;     // on leaves and lines
constexpr double kWorstCaseWeight = 0.4;  // beside the mean's 1

}  // namespace

CostModel::CostModel(const Sample& whole, const std::vector<Order>& level_starts)
    : level_starts_(level_starts),
      cache_factor_(static_cast<double>(whole.size()) / whole.share > kCachedEntries ? kUncachedFactor : 1),
      // A sample shows only its share of each key's rows.
      sampled_rows_(std::max(3U, static_cast<unsigned>(std::lround(kLeafRows * whole.share)))) {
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
  level_unplaced();
  // One for each word of prefixes, and otherwise one for each byte. The ports have two, whatever they ask.
  axes_ = 0;
  for (unsigned word = 0; word < kKeyWords; ++word) {
    uint32_t used = 0;
    uint32_t gaps = 0;
    for (const uint32_t mask : unplaced_.mask[word]) used |= mask, gaps |= ~mask & (~mask + 1);
    if (used != 0) axes_ += word == kWordPorts ? 2 : gaps == 0 ? 1 : (std::popcount(used) + 7) / 8;
  }
  if (best_simd() != Simd::Avx512) axes_ *= kAxisFactorWithoutAvx512;
}

void CostModel::level_unplaced() {
  levels_.resize(unplaced_.size());
  std::transform(unplaced_.order.begin(), unplaced_.order.end(), levels_.begin(),
                 [&](Order order) { return level_of(order); });
}

double CostModel::vectors_cost(double bits) const {
  if (bits <= Remainder::kMostScanned) return bits * axes_ / 16 * (1 + kWorstCaseWeight);
  const double block = kBlockCost + (bits <= kLineBits ? 1.2 : 2) * axes_ * kLineCost * cache_factor_;
  // A packet comes to a block only if its own rule is no better than the block's first.
  const auto weight_from = [&](double bit) {
    const double level =
        levels_.empty() ? 0 : levels_[static_cast<size_t>(bit / bits * static_cast<double>(levels_.size()))];
    return 1 - level / kLevels + kWorstCaseWeight;
  };
  // AVX-512 searches an axis for the whole burst if any packet needs it.
  double cost = axes_ * kAxisCost * (weight_from(0) + 1 + kWorstCaseWeight) / 2;
  for (size_t first = 0; static_cast<double>(first) < bits; first += kBlockBits)
    cost += block * weight_from(static_cast<double>(first));
  return cost;
}

// As Index does.
bool CostModel::take(KeyLoad& load, size_t entry) const {
  const bool is_partial = unplaced_.is_partial[entry] != 0;
  if (load.rows == sampled_rows_ ||
      (is_partial && unplaced_.stands_in[entry] != 0 && load.checks >= kMostChecksInLeaf))
    return false;
  load.best_level = load.rows == 0 ? levels_[entry] : std::min(load.best_level, levels_[entry]);
  ++load.rows;
  load.checks += is_partial ? 1 : 0;
  return true;
}

double CostModel::leaf_cost(const KeyLoad& load) const {
  const double rows = std::min<double>(1 + (load.rows - 1) / unplaced_.share, kLeafRows);
  return kLeafCost * cache_factor_ + rows * kRowCost + load.checks * kCheckCost;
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

  Estimate result;
  KeyLoad fullest{.rows = 1};
  for (size_t i = 0; i < hashes_.size(); ++i) {
    if (hashes_[i] == kUnfit) continue;
    KeyLoad& load = load_of(hashes_[i]);
    if (!take(load, i)) continue;
    load.hash = hashes_[i];
    result.keys += load.rows == 1 ? 1 : 0;
    ++result.taken;
    fullest = {.rows = std::max(fullest.rows, load.rows), .checks = std::max(fullest.checks, load.checks)};
  }

  double visits = 0;
  for (size_t i = 0; i < packet_hashes_.size(); ++i) {
    const KeyLoad& load = load_of(packet_hashes_[i]);
    if (load.rows != 0 && load.best_level <= packet_level_[i]) visits += leaf_cost(load);
  }
  const double probe = kProbeCost + kHashedWordCost * std::popcount(words_of(hashed));
  result.cost = probe + visits / static_cast<double>(packet_hashes_.size()) +
                kWorstCaseWeight * (probe + leaf_cost(fullest));
  return result;
}

// Keys that share a slot share its leaf, so the index's own hash and slots settle what the table takes.
TablePlan CostModel::place(const KeyMask& hashed) {
  hasher_ = ColumnHash();
  const Estimate expected = estimate(hashed);
  const auto scaled = [](size_t count, double share) {
    return static_cast<size_t>(static_cast<double>(count) * share);
  };
  TablePlan table{.hashed = hashed,
                  .slots = slots_for(scaled(expected.keys, 1 / unplaced_.share),
                                     scaled(expected.taken, 1 / unplaced_.share)),
                  .hasher = hasher_};
  // Each slot of a sample's model would be too empty or too small, so there only the keys count.
  const bool by_slot = unplaced_.share == 1;
  std::unordered_map<uint32_t, KeyLoad> by_key;
  loads_.assign(by_slot ? table.slots : 0, KeyLoad{});
  std::vector<uint8_t> left(unplaced_.size());
  std::vector<Order> taken;
  for (size_t i = 0; i < left.size(); ++i) {
    const uint32_t hash = hashes_[i];
    left[i] = hash == kUnfit || !take(by_slot ? loads_[uint64_t{hash} * table.slots >> 32] : by_key[hash], i)
                  ? 1
                  : 0;
    if (left[i] != 0) continue;
    table.columns |= unplaced_.columns[i];
    taken.push_back(unplaced_.order[i]);
  }
  for (size_t i = 0; i < packet_order_.size(); ++i) {
    if (std::binary_search(taken.begin(), taken.end(), packet_order_[i]))
      packet_level_[i] = level_of(packet_order_[i]);
  }
  unplaced_.filter(left);
  level_unplaced();
  return table;
}

}  // namespace weir::engine
