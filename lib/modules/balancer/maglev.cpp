#include "weir/modules/balancer/maglev.h"

#include <algorithm>
#include <numeric>

#include "weir/modules/balancer/flow_key.h"

namespace weir::balance {
namespace {

// A backend's own order of all the slots.
struct SlotWalk {
  uint32_t at;
  uint32_t step;
  uint32_t taken = 0;
};

// Each is within one slot of its exact share: the largest remainders get what is left over.
std::vector<uint32_t> slot_quotas(std::span<const Share> shares, uint64_t size) {
  uint64_t total = 0;
  for (const Share& share : shares) total += share.weight;
  std::vector<uint32_t> quotas;
  quotas.reserve(shares.size());
  for (const Share& share : shares) quotas.push_back(static_cast<uint32_t>(size * share.weight / total));
  std::vector<size_t> order(shares.size());
  std::iota(order.begin(), order.end(), 0);
  const auto remainder = [&](size_t i) { return size * shares[i].weight % total; };
  std::sort(order.begin(), order.end(),
            [&](size_t a, size_t b) { return std::pair(remainder(b), a) < std::pair(remainder(a), b); });
  const size_t left_over = size - std::accumulate(quotas.begin(), quotas.end(), size_t{0});
  for (size_t i = 0; i < left_over; ++i) ++quotas[order[i]];
  return quotas;
}

}  // namespace

Maglev::Maglev(std::span<const Share> shares, uint32_t size) : quotas_(slot_quotas(shares, size)) {
  constexpr uint16_t kFree = 0xffff;
  constexpr uint64_t kRounds = 512;
  static_assert(kMaxBackends < kFree);
  slots_.assign(size, kFree);

  std::vector<SlotWalk> walks;
  walks.reserve(shares.size());
  for (const Share& share : shares) {
    const std::string name = share.address.wire();
    const XXH128_hash_t hash = XXH3_128bits(name.data(), name.size());
    walks.push_back(
        {static_cast<uint32_t>(hash.low64 % size), static_cast<uint32_t>(hash.high64 % (size - 1) + 1)});
    fingerprint_ = XXH3_64bits_withSeed(name.data(), name.size(), fingerprint_);
  }

  // All fill their quotas at the same pace, so the time taken does not depend on the weights.
  uint16_t* const slots = slots_.data();
  for (uint64_t round = 1; round <= kRounds; ++round) {
    for (size_t i = 0; i < walks.size(); ++i) {
      auto [at, step, had] = walks[i];
      uint32_t taken = had;
      for (const uint64_t due = quotas_[i] * round / kRounds; taken < due; ++taken) {
        while (slots[at] != kFree) at = std::min(at + step, at + step - size);
        slots[at] = static_cast<uint16_t>(i);
      }
      walks[i] = {at, step, taken};
    }
  }
  fingerprint_ = XXH3_64bits_withSeed(slots, size * sizeof *slots, fingerprint_);
}

std::shared_ptr<const Maglev> MaglevCache::get(const std::vector<Share>& shares, uint32_t size) {
  std::weak_ptr<const Maglev>& known = tables_[{size, shares}];
  std::shared_ptr<const Maglev> table = known.lock();
  if (table) return table;
  known = table = std::make_shared<Maglev>(shares, size);
  std::erase_if(tables_, [](const auto& entry) { return entry.second.expired(); });
  return table;
}

}  // namespace weir::balance
