#include "bench/lookup/lookup_aim.h"

#include <algorithm>
#include <random>

#include "bench/lookup/engine_lookup.h"

namespace weir::bench {
namespace {

constexpr size_t kClimbers = size_t{1} << 15;
constexpr unsigned kFirstSteps = 24;
constexpr unsigned kSelections = 8;
constexpr unsigned kStepsPerSelection = 3;
constexpr unsigned kSurvivorsOneIn = 8;
constexpr unsigned kScatteringSteps = 4;

using HeaderKey = uint32_t[kKeyWords];

bool row_fits(const engine::Table& table, engine::LeafLayout layout, const uint32_t* row,
              const HeaderKey& key) {
  uint32_t wrong = row[layout.tags()] & engine::spread_tag(key[kWordTag]);
  for (unsigned column = 0; column < layout.columns; ++column)
    wrong |= (key[table.column_word[column]] ^ row[layout.values(column)]) & row[layout.masks(column)];
  const auto within = [&](uint32_t half) {
    const uint32_t port = key[kWordPorts] & half;
    return port >= (row[layout.lows()] & half) && port <= (row[layout.highs()] & half);
  };
  return wrong == 0 && within(0xffff) && within(0xffff0000);
}

// Climbers change one field at a time, and keep each change that does not shorten their path.
class PathSearch {
 public:
  PathSearch(const engine::View& view, std::span<const Header> ordinary, bool ipv6, uint64_t seed)
      : view_(view), ordinary_(ordinary), ipv6_(ipv6), random_(seed) {
    for (const Header& header : ordinary.first(std::min(kClimbers, ordinary.size())))
      climbers_.push_back({header, follow_path(view, header, ipv6).leaves});
  }

  void climb_all(unsigned steps) {
    for (Climber& climber : climbers_) climb(climber, steps);
  }

  // Copies of the best take the places of the rest.
  void select() {
    std::shuffle(climbers_.begin(), climbers_.end(), random_);
    std::stable_sort(climbers_.begin(), climbers_.end(),
                     [](const Climber& a, const Climber& b) { return a.leaves > b.leaves; });
    const size_t survivors = climbers_.size() / kSurvivorsOneIn;
    for (size_t i = survivors; i < climbers_.size(); ++i) climbers_[i] = climbers_[i - survivors];
  }

  // Each header climbs on from a climber at random, so that they differ and their order cannot be learnt.
  std::vector<Header> trace() {
    std::vector<Header> headers(ordinary_.size());
    for (Header& header : headers) {
      Climber climber = climbers_[random_() % climbers_.size()];
      climb(climber, kScatteringSteps);
      header = climber.header;
    }
    return headers;
  }

 private:
  struct Climber {
    Header header;
    unsigned leaves;
  };

  void climb(Climber& climber, unsigned steps) {
    for (unsigned step = 0; step < steps; ++step) {
      const Header next = vary(climber.header);
      if (const unsigned leaves = follow_path(view_, next, ipv6_).leaves; leaves >= climber.leaves)
        climber = {next, leaves};
    }
  }

  // Another rule's value leads into more chains, and new low bits miss the rule that ended a walk.
  Header vary(Header header) {
    const Header& donor = ordinary_[random_() % ordinary_.size()];
    const uint64_t dice = random_();
    const auto change = [&]<class Value>(Value& field, Value borrowed) {
      const unsigned kept_bits = (dice >> 8 & 0xff) % (8 * sizeof field);
      field = dice % 2 == 0 ? borrowed : field ^ (static_cast<Value>(dice >> 32) >> kept_bits);
    };
    switch (random_() % 9 / 2) {
      case 0:
        change(header.src, donor.src);
        break;
      case 1:
        change(header.dst, donor.dst);
        break;
      case 2:
        change(header.src_port, donor.src_port);
        break;
      case 3:
        change(header.dst_port, donor.dst_port);
        break;
      default:
        change(header.protocol, donor.protocol);
    }
    return header;
  }

  const engine::View& view_;
  std::span<const Header> ordinary_;
  bool ipv6_;
  std::mt19937_64 random_;
  std::vector<Climber> climbers_;
};

}  // namespace

// It leaves a chain just where lookup_avx2 does. A five-tuple has no partial patterns.
LookupPath follow_path(const engine::View& view, const Header& header, bool ipv6) {
  using namespace engine;
  HeaderKey key = {};
  write_key(header, ipv6, key, 1);
  const std::byte* const arena = view.arena->data();
  LookupPath path;
  Order best = kLastOrder;
  uint32_t result = kNoResult;
  for (const auto& table : view.tables) {
    const uint32_t hash = table.hash([&](unsigned word) { return key[word]; });
    const auto slot = load_unaligned<Slot>(arena + table.slot_offset(hash));
    if ((slot.filter & table.signature(hash)) == 0 || (slot.filter & kResultLevel) > result) continue;
    for (Ref ref = resolve(arena, slot.chain, view.version); ref != 0;) {
      ++path.leaves;
      const LeafLayout layout{rows_of(ref), table.column_count};
      const auto* leaf = reinterpret_cast<const uint32_t*>(arena + offset_of(ref));
      for (unsigned row = 0; row < layout.rows; ++row) {
        const auto order = load_unaligned<Order>(leaf + layout.orders() + 2 * row);
        if (order >= best || !row_fits(table, layout, leaf + row, key)) continue;
        best = order;
        result = leaf[layout.results() + row];
      }
      ref = load_unaligned<Order>(leaf + layout.next_order()) < best ? leaf[layout.next()] : 0;
    }
  }
  path.winner = result & kResultId;
  return path;
}

std::array<std::vector<Header>, 2> aim_traces(const engine::View& view, std::span<const Header> ordinary,
                                              bool ipv6, uint64_t seed) {
  PathSearch search(view, ordinary, ipv6, seed);
  search.climb_all(kFirstSteps);
  std::vector<Header> scattered = search.trace();
  for (unsigned selection = 0; selection < kSelections; ++selection) {
    search.select();
    search.climb_all(kStepsPerSelection);
  }
  return {search.trace(), std::move(scattered)};
}

}  // namespace weir::bench
