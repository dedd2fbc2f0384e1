#include "weir/xdp/plan_patcher.h"

#include <bit>

#include "weir/xdp/table_formats.h"

namespace weir {

template <class Format>
class PlanPatcher::Table {
 public:
  using Value = typename Format::Value;

  Table(PlanPatcher& patcher, const weir_table& table, SpareSteps& spare, const RankedSpan<FieldValue>& span)
      : patcher_(patcher),
        table_(table),
        spare_(spare),
        low_(static_cast<Value>(span.low)),
        high_(static_cast<Value>(span.high)),
        rank_(span.rank) {}

  bool prepare() { return (low_ == high_ && take_cell()) || (change_cells() && change_steps()); }

 private:
  using Bucket = typename Format::Bucket;
  using Step = typename Format::Step;

  bool spend(FieldValue work) {
    if (work >= patcher_.work_left_) return false;
    patcher_.work_left_ -= static_cast<size_t>(work) + 1;
    return true;
  }

  Bucket& bucket(size_t number) const {
    return patcher_.pages_.at<Bucket>(table_.buckets_at + (number & table_.bucket_mask) * sizeof(Bucket));
  }
  Step& step(size_t number) const {
    return patcher_.pages_.at<Step>(table_.steps_at + number * sizeof(Step));
  }

  bool is_taken(Bucket& in, size_t cell) const {
    return in.rank[cell] != 0 || patcher_.ranks_.contains(&in.rank[cell]);
  }
  // A cell stays taken when its value loses its rank, so it gets one that is behind all others.
  void set_rank(Bucket& in, size_t cell) {
    patcher_.ranks_[&in.rank[cell]] = std::min(rank_, kNoRank - 1) + 1;
  }

  // Cells fill from the first.
  bool take_cell() {
    Bucket& in = bucket(Format::hash(low_));
    for (size_t cell = 0; cell < Format::kCells; ++cell) {
      if (!is_taken(in, cell)) Format::put(in, cell, low_);
      if (Format::get(in, cell) != low_) continue;
      set_rank(in, cell);
      return true;
    }
    return false;
  }

  // The hash table is asked first, so the values that it has must change too.
  bool change_cells() {
    const bool by_value = high_ - low_ < table_.bucket_mask;
    const size_t last = by_value ? static_cast<size_t>(high_ - low_) : table_.bucket_mask;
    if (!spend(last)) return false;
    for (size_t n = 0; n <= last; ++n) {
      Bucket& in = bucket(by_value ? Format::hash(static_cast<Value>(low_ + n)) : n);
      for (size_t cell = 0; cell < Format::kCells && in.rank[cell] != 0; ++cell) {
        if (const Value value = Format::get(in, cell); value >= low_ && value <= high_) set_rank(in, cell);
      }
    }
    return true;
  }

  bool change_steps() {
    const unsigned shift = table_.index_shift + 8 * sizeof(Value) - 32;
    const auto first = static_cast<size_t>(low_ >> shift);
    const auto last = static_cast<size_t>(high_ >> shift);
    if (!spend(last - first)) return false;
    for (size_t number = first; number <= last; ++number) {
      const Value lowest = static_cast<Value>(number) << shift;
      if (!change_entry(patcher_.pages_.at<weir_index>(table_.index_at + number * sizeof(weir_index)), lowest,
                        lowest | static_cast<Value>(low_bits(shift))))
        return false;
    }
    return true;
  }

  // The entry is for the values from `lowest` to `highest`. Its first step may start before them.
  bool change_entry(weir_index& entry, Value lowest, Value highest) {
    weir_index& run = patcher_.entries_.try_emplace(&entry, entry).first->second;
    if (!spend(run.count)) return false;
    std::vector<RankStep<Value>> steps;
    size_t old = run.first;
    const size_t end = old + run.count;
    const auto read = [&](size_t number) { return Format::decode(step(number)); };
    for (size_t kept = old; low_ > lowest && kept < end && read(kept).start < low_; ++kept)
      add_step(steps, read(kept));
    add_step(steps, {low_, rank_});
    if (high_ < highest) {
      while (old + 1 < end && read(old + 1).start <= high_ + 1) ++old;
      add_step(steps, {high_ + 1, read(old).rank});
      while (++old < end) add_step(steps, read(old));
    }
    if (steps.size() > spare_.end - spare_.next) return false;
    run = {static_cast<uint32_t>(spare_.next), static_cast<uint32_t>(steps.size())};
    for (const RankStep<Value>& each : steps) step(spare_.next++) = Format::encode(each);
    return true;
  }

  PlanPatcher& patcher_;
  const weir_table& table_;
  SpareSteps& spare_;
  const Value low_;
  const Value high_;
  const PlanRank rank_;
};

bool PlanPatcher::prepare(const RankPatch& patch) {
  const weir_group& group = pages_.first.plan.groups[patch.group];
  GroupSpare& spare = spare_[patch.group];
  return patch.ipv6 ? Table<WideFormat>(*this, group.wide, spare.wide, patch.span).prepare()
                    : Table<NarrowFormat>(*this, group.narrow, spare.narrow, patch.span).prepare();
}

void PlanPatcher::publish() const noexcept {
  for (const auto& [cell, rank] : ranks_) __atomic_store_n(cell, rank, __ATOMIC_RELEASE);
  for (const auto& [entry, run] : entries_)
    __atomic_store_n(reinterpret_cast<uint64_t*>(entry), std::bit_cast<uint64_t>(run), __ATOMIC_RELEASE);
}

}  // namespace weir
