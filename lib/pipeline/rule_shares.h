#pragma once

#include <span>

#include "weir/cls/stage.h"

namespace weir {

// How the packets of a burst fall to a stage's rules. Floods and small policies bring most of them to a few
// rules, and such a share is counted and settled with vectors, for the price of a few single packets. Belongs
// to one worker.
class RuleShares {
 public:
  struct Share {
    RuleId rule;
    PacketMask packets;
  };

  // A share pays sooner if it also spares its packets the search for their outcomes.
  [[gnu::always_inline]] RuleShares(const RuleId (&rules)[kMaxBurst], PacketMask packets,
                                    bool outcomes_differ) noexcept
      : matched_(packets) {
    const int fewest = outcomes_differ ? kFewestThatPay : 3 * kFewestThatPay;
    unsigned small = 0;
    do {
      const RuleId rule = rules[*Bits(packets)];
      const PacketMask alike = packets & packets_with(rules, rule);
      packets &= ~alike;
      if (rule == kNoRule) {
        matched_ &= ~alike;
      } else {
        shares_[count_++] = {rule, alike};
        small += std::popcount(alike) < fewest ? 1 : 0;
      }
    } while (packets != 0 && small < (outcomes_differ ? kMostSmall : 1));
    if (packets != 0) scatter(rules, packets, fewest);
  }

  PacketMask matched() const noexcept { return matched_; }
  std::span<const Share> shares() const noexcept { return {shares_, count_}; }
  PacketMask scattered() const noexcept { return scattered_; }  // matched, and in no share
  RuleId only_rule() const noexcept { return count_ == 1 && scattered_ == 0 ? shares_[0].rule : kNoRule; }

 private:
  static constexpr int kFewestThatPay = 8;
  static constexpr unsigned kMostSmall = 2;

  void scatter(const RuleId (&rules)[kMaxBurst], PacketMask rest, int fewest) noexcept {
    matched_ &= ~packets_with(rules, kNoRule);
    scattered_ = rest & matched_;
    if (scattered_ == 0) return;
    // The small ones join them, since a full burst has the quickest loops.
    size_t kept = 0;
    for (const Share share : shares()) {
      if (std::popcount(share.packets) < fewest) {
        scattered_ |= share.packets;
      } else {
        shares_[kept++] = share;
      }
    }
    count_ = kept;
  }

  PacketMask matched_;
  PacketMask scattered_ = 0;
  size_t count_ = 0;
  Share shares_[kMaxBurst / kFewestThatPay + kMostSmall];
};

}  // namespace weir
