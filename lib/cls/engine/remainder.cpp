#include "weir/cls/engine/remainder.h"

namespace weir::engine {
namespace {

// Each set of vectors costs every lookup a search, and each merge costs its commit a build. So new members
// take in older ones that are few, or not many times their own number, for about a millisecond's work.
constexpr size_t kAlwaysMerged = 128;
constexpr size_t kMergeRatio = 4;
constexpr size_t kMostMergedWeight = 8192;

bool can_scan(const Remainder::Loose& loose) {
  return loose.size() <= Remainder::kMostScanned && std::ranges::all_of(loose, [](const auto& each) {
           return each.second->product.lists.empty() && !each.second->answer.is_partial();
         });
}

ScanRow scan_row(const Member& member) {
  const Pattern& pattern = member.product.pattern;
  const uint32_t fixed = pattern.value[kWordPorts];
  ScanRow row{.has_range = pattern.high != (fixed | ~pattern.mask[kWordPorts]) || pattern.low != fixed,
              .low = pattern.low,
              .high = pattern.high,
              .answer = member.answer};
  for (unsigned word = 0; word < kKeyWords; ++word) {
    if (pattern.mask[word] != 0) row.tests.push_back({word, pattern.value[word], pattern.mask[word]});
  }
  return row;
}

// A scan leaves a row if no packet of the burst passes its first test, so that should be the rarest. Traffic
// is likely to pass a test that many rules share, such as for the server's address or for TCP.
void put_rarest_tests_first(std::vector<ScanRow>& rows) {
  std::map<std::array<uint32_t, 3>, int> users;
  for (const ScanRow& row : rows) {
    for (const ScanRow::Test& test : row.tests) ++users[{test.word, test.value, test.mask}];
  }
  const auto likelihood = [&](const ScanRow::Test& test) {
    return std::tuple(test.word == kWordTag, users[{test.word, test.value, test.mask}],
                      -std::popcount(test.mask));
  };
  for (ScanRow& row : rows) {
    if (!row.tests.empty())
      std::swap(row.tests.front(), *std::ranges::min_element(row.tests, {}, likelihood));
  }
}

Order order_of(const MemberPtr& member) { return member->answer.order; }

template <class Visit>
void for_each_live(const LiveVectors& some, Visit visit) {
  for (size_t i = 0; i < some.vectors->members.size(); ++i) {
    if (some.live[i / kBlockBits].test(i % kBlockBits)) visit(some.vectors->members[i]);
  }
}

// Returns how many it has cleared.
size_t clear_rule(LiveVectors& some, RuleId rule, Order order) {
  size_t cleared = 0;
  for (size_t index = 0; index < some.live.size(); ++index) {
    const std::vector<Answer>& answers = some.vectors->blocks[index].answers;
    if (order < answers.front().order || order > answers.back().order) continue;
    auto answer =
        std::ranges::partition_point(answers, [&](const Answer& each) { return each.order < order; });
    for (; answer != answers.end() && answer->order == order; ++answer) {
      const auto bit = static_cast<unsigned>(answer - answers.begin());
      if (answer->rule() != rule || !some.live[index].test(bit)) continue;
      some.live[index].flip(bit);
      ++cleared;
    }
  }
  some.size -= cleared;
  return cleared;
}

}  // namespace

LiveVectors::LiveVectors(VectorsPtr built)
    : vectors(std::move(built)), live(vectors->blocks.size()), size(vectors->members.size()) {
  for (size_t i = 0; i < size; ++i) live[i / kBlockBits].flip(i % kBlockBits);
}

std::vector<MemberPtr> in_order(const Remainder::Loose& loose) {
  std::vector<MemberPtr> members;
  members.reserve(loose.size());
  for (const auto& [order, member] : loose) members.push_back(member);
  return members;
}

void Remainder::add(MemberPtr member) {
  const Order order = order_of(member);
  loose_.emplace_hint(loose_.end(), order, std::move(member));
  ++size_;
  is_settled_ = false;
}

void Remainder::erase(RuleId rule, Order order) {
  is_settled_ = false;
  if (has_lent_) erased_since_lending_.emplace_back(rule, order);
  for (auto [at, end] = loose_.equal_range(order); at != end;) {
    const bool is_its = at->second->answer.rule() == rule;
    at = is_its ? loose_.erase(at) : std::next(at);
    size_ -= is_its ? 1 : 0;
  }
  for (LiveVectors& some : vectors_) size_ -= clear_rule(some, rule, order);
}

size_t Remainder::settle() {
  size_t dropped_bytes = 0;
  std::erase_if(vectors_, [&](const LiveVectors& some) {
    dropped_bytes += some.size == 0 ? some.vectors->bytes : 0;
    return some.size == 0;
  });

  if (!can_scan(loose_)) {
    std::vector<MemberPtr> members = in_order(loose_);
    size_t weight = 0;
    for (const MemberPtr& member : members) weight += member->product.weight();
    for (; !vectors_.empty(); vectors_.pop_back()) {
      const LiveVectors& last = vectors_.back();
      if (last.size > std::max(kAlwaysMerged, kMergeRatio * members.size())) break;
      const size_t merged = weight + last.vectors->weight * last.size / last.vectors->members.size();
      if (merged > std::max(kMostMergedWeight, 2 * weight)) break;
      weight = merged;
      const auto middle = static_cast<ptrdiff_t>(members.size());
      for_each_live(last, [&](const MemberPtr& member) { members.push_back(member); });
      std::ranges::inplace_merge(members, members.begin() + middle, {}, order_of);
      dropped_bytes += last.vectors->bytes;
    }
    for (VectorsPtr& built : build_vectors(members)) vectors_.emplace_back(std::move(built));
    loose_.clear();
  }

  scan_rows_.clear();
  for (auto each = loose_.rbegin(); each != loose_.rend(); ++each)
    scan_rows_.push_back(scan_row(*each->second));
  put_rarest_tests_first(scan_rows_);
  is_settled_ = true;
  return dropped_bytes;
}

Remainder::Loose Remainder::lend_loose() {
  if (can_scan(loose_)) return {};
  has_lent_ = true;
  return std::exchange(loose_, {});
}

void Remainder::adopt(const std::vector<VectorsPtr>& built) {
  for (const VectorsPtr& vectors : built) {
    LiveVectors& some = vectors_.emplace_back(vectors);
    for (const auto& [rule, order] : erased_since_lending_) size_ -= clear_rule(some, rule, order);
  }
  erased_since_lending_ = {};
  has_lent_ = false;
  is_settled_ = false;
}

std::vector<const Member*> Remainder::in_vectors() const {
  std::vector<const Member*> members;
  for (const LiveVectors& some : vectors_)
    for_each_live(some, [&](const MemberPtr& member) { members.push_back(member.get()); });
  return members;
}

}  // namespace weir::engine
