#include "weir/cls/u32/classifier.h"

#include <algorithm>

namespace weir::u32 {

// Confirms the keys that have no column.
class U32Classifier::KeyChecker : public engine::Verifier {
 public:
  KeyChecker(const U32Classifier& classifier, const Burst& burst, const Cursors& cursors)
      : classifier_(classifier), burst_(burst), where_(cursors) {}

  bool holds(RuleId rule, unsigned packet) noexcept final {
    if (!classifier_.needs_.rereading) return true;
    const std::vector<Key>& keys = classifier_.rules_[rule]->keys;
    return std::all_of(keys.begin(), keys.end(), [&](const Key& key) {
      const auto word = read_place(burst_, where_, packet, key.place);
      return word && (*word & key.mask) == key.value;
    });
  }

 protected:
  const U32Classifier& classifier_;
  const Burst& burst_;

 private:
  const Cursors& where_;
};

// Takes a burst through linked tables, depth first, in the steps that the kernel's u32 takes.
class U32Classifier::Walk final : KeyChecker {
 public:
  Walk(const U32Classifier& classifier, const Burst& burst, Matches& found)
      : KeyChecker(classifier, burst, cursors_), found_(found) {}

  void run(PacketMask packets) {
    KeyColumns keys;
    alignas(32) RuleId winners[kMaxBurst];
    while (packets != 0) {
      confirmed_ = 0;
      classifier_.extractor_.extract(burst_, cursors_, packets, keys);
      classifier_.view_.lookup({keys, packets, *this, winners});
      for (const unsigned i : Bits(packets)) {
        found_.rule[i] = winners[i];
        if (!step(i, winners[i])) packets &= ~(PacketMask{1} << i);
      }
    }
  }

 private:
  struct Hit {
    Order order;
    RuleId rule;
  };
  // A link being followed, and where the packet stood before it.
  struct Frame {
    Hit link;
    uint32_t table;
    uint32_t eaten;
  };

  bool holds_in_order(RuleId rule, Order order, unsigned packet) noexcept override {
    if (order < first_order_[packet] || !holds(rule, packet)) return false;
    if ((confirmed_ >> packet & 1) == 0 || order < best_[packet].order) best_[packet] = {order, rule};
    confirmed_ |= PacketMask{1} << packet;
    return true;
  }

  // Each of these three returns whether the packet needs another lookup.
  bool step(unsigned packet, RuleId winner) {
    if (winner == kNoRule) return leave(packet);
    // Every link goes through the verifier. A winner that did not is no link, and its rule need not be
    // loaded.
    const bool confirmed = (confirmed_ >> packet & 1) != 0 && best_[packet].rule == winner;
    return confirmed && classifier_.rules_[winner]->link && enter(packet, best_[packet]);
  }

  bool enter(unsigned packet, Hit hit) {
    const Rule& rule = *classifier_.rules_[hit.rule];
    const Link& link = *rule.link;
    const std::optional<unsigned> bucket = bucket_of(link, packet);
    const std::optional<uint32_t> offset = offset_of(link, packet);
    if (++followed_[packet] > kMaxLinksFollowed || depth_[packet] == kMaxDepth) {
      found_.decided |= PacketMask{1} << packet;
      found_.verdict[packet] = Verdict::Aborted;
      return false;
    }
    if (!bucket || !offset) {
      first_order_[packet] = hit.order + 1;
      return true;
    }

    uint32_t& eaten = cursors_.eaten[packet];
    stack_[depth_[packet]++][packet] = {hit, cursors_.table[packet], eaten};
    cursors_.table[packet] = table_word(rule.linked_table, *bucket);
    cursors_.next_header[packet] = eaten + *offset;
    first_order_[packet] = 0;
    if (link.eats) eaten += *offset;
    const bool ran_out = burst_.offsets[packet].behind_tags() + eaten >= burst_.length[packet];
    return ran_out && (link.eats || link.offset) ? leave(packet) : true;
  }

  bool leave(unsigned packet) {
    if (depth_[packet] == 0) return false;
    const Frame& frame = stack_[--depth_[packet]][packet];
    if (classifier_.rules_[frame.link.rule]->link->has_verdict) {
      found_.rule[packet] = frame.link.rule;
      return false;
    }
    // As in the kernel, `eat` is undone but a computed offset is not.
    cursors_.next_header[packet] -= cursors_.eaten[packet] - frame.eaten;
    cursors_.eaten[packet] = frame.eaten;
    cursors_.table[packet] = frame.table;
    first_order_[packet] = frame.link.order + 1;
    return true;
  }

  std::optional<unsigned> bucket_of(const Link& link, unsigned packet) const {
    if (!link.hash_key) return 0;
    const HashKey& key = *link.hash_key;
    const auto word = read_place(burst_, cursors_, packet, key.place);
    if (!word) return std::nullopt;
    return (*word & key.mask) >> std::countr_zero(key.mask) & (key.divisor - 1);
  }

  std::optional<uint32_t> offset_of(const Link& link, unsigned packet) const {
    if (!link.offset) return cursors_.next_header[packet] - cursors_.eaten[packet];
    const Offset& offset = *link.offset;
    const auto word = offset.mask != 0 ? read_place(burst_, cursors_, packet, {Origin::Network, 2, offset.at})
                                       : std::optional(0U);
    if (!word) return std::nullopt;
    return (((*word & offset.mask) >> offset.shift) + offset.plus + 3) & ~3U;
  }

  Matches& found_;
  Cursors cursors_{};
  Order first_order_[kMaxBurst] = {};  // the search resumes at this order
  uint16_t followed_[kMaxBurst] = {};
  uint8_t depth_[kMaxBurst] = {};
  PacketMask confirmed_ = 0;  // in the current lookup
  Hit best_[kMaxBurst];       // of the confirmed
  Frame stack_[kMaxDepth][kMaxBurst];
};

void U32Classifier::classify(const Burst& burst, PacketMask packets, Matches& found) const noexcept {
  if (needs_.links) return Walk(*this, burst, found).run(packets);
  KeyColumns keys;
  extractor_.extract(burst, kAtStart, packets, keys);
  KeyChecker checker(*this, burst, kAtStart);
  view_.lookup({keys, packets, checker, found.rule});
}

}  // namespace weir::u32
