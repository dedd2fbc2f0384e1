// The lookup for processors without AVX2: the same tables, one packet and one row at a time.
#include "weir/cls/engine/view.h"

namespace weir::engine {
namespace {

bool halves_within(uint32_t word, uint32_t low, uint32_t high) {
  return word >> 16 >= low >> 16 && word >> 16 <= high >> 16 && (word & 0xffff) >= (low & 0xffff) &&
         (word & 0xffff) <= (high & 0xffff);
}

class PacketSearch {
 public:
  PacketSearch(const View& view, const KeyColumns& keys, unsigned packet, Verifier& verifier)
      : view_(view), arena_(view.arena->data()), keys_(keys), packet_(packet), verifier_(verifier) {}

  RuleId winner() {
    for (const Table& table : view_.tables) {
      const uint32_t hash = table.hash([&](unsigned index) { return word(index); });
      const auto* slot = reinterpret_cast<const Slot*>(arena_ + table.slot_offset(hash));
      const uint32_t filter = __atomic_load_n(&slot->filter, __ATOMIC_RELAXED);
      if ((filter & table.signature(hash)) == 0 || (filter & kResultLevel) > result_) continue;
      search_chain(table, resolve(arena_, __atomic_load_n(&slot->chain, __ATOMIC_ACQUIRE), view_.version));
    }
    return result_ & kResultId;
  }

 private:
  uint32_t word(unsigned index) const { return keys_.word[index][packet_]; }

  bool row_matches(const Table& table, LeafLayout layout, const uint32_t* row) const {
    uint32_t wrong = row[layout.tags()] & spread_tag(word(kWordTag));
    for (unsigned column = 0; column < layout.columns; ++column) {
      wrong |= (word(table.column_word[column]) ^ row[layout.values(column)]) & row[layout.masks(column)];
    }
    return wrong == 0 && halves_within(word(kWordPorts), row[layout.lows()], row[layout.highs()]);
  }

  void search_chain(const Table& table, Ref ref) {
    while (ref != 0) {
      const LeafLayout layout{rows_of(ref), table.column_count};
      const auto* leaf = reinterpret_cast<const uint32_t*>(arena_ + offset_of(ref));
      for (unsigned row = 0; row < layout.rows; ++row) {
        if (!row_matches(table, layout, leaf + row)) continue;
        const auto order = load_unaligned<Order>(leaf + layout.orders() + 2 * row);
        const uint32_t result = leaf[layout.results() + row];
        if (order >= order_) return;
        if ((result & kResultPartial) != 0 && !verifier_.holds_in_order(result & kResultId, order, packet_))
          continue;
        order_ = order;
        result_ = result;
        return;
      }
      ref = leaf[layout.next()];
    }
  }

  const View& view_;
  const std::byte* arena_;
  const KeyColumns& keys_;
  unsigned packet_;
  Verifier& verifier_;
  Order order_ = kLastOrder;
  uint32_t result_ = kNoResult;
};

}  // namespace

void lookup_scalar(const View& view, const KeyColumns& keys, PacketMask packets, Verifier& verifier,
                   RuleId* winners) noexcept {
  for (const unsigned packet : Bits(packets))
    winners[packet] = PacketSearch(view, keys, packet, verifier).winner();
}

}  // namespace weir::engine
