#include "bench/lookup/lookup_aim.h"

#include <algorithm>
#include <numeric>
#include <random>

namespace weir::bench {
namespace {

constexpr size_t kClimbers = size_t{1} << 15;
constexpr unsigned kFirstSteps = 24;
constexpr unsigned kSelections = 8;
constexpr unsigned kStepsPerSelection = 3;
constexpr unsigned kSurvivorsOneIn = 8;
constexpr unsigned kScatteringSteps = 4;

// Climbers change one field at a time, and keep each change that does not shorten their path.
class PathSearch {
 public:
  PathSearch(const EngineLookup& engine, std::span<const Header> ordinary, uint64_t seed)
      : engine_(engine),
        ordinary_(ordinary),
        random_(seed),
        climbers_(ordinary.begin(),
                  ordinary.begin() + static_cast<ptrdiff_t>(std::min(kClimbers, ordinary.size()))) {}

  void climb_all(unsigned steps) { climb(climbers_, steps); }

  // Copies of the best take the places of the rest.
  void select() {
    std::shuffle(climbers_.begin(), climbers_.end(), random_);
    const std::vector<size_t> lengths = engine_.count_steps(climbers_);
    std::vector<size_t> ranking(climbers_.size());
    std::iota(ranking.begin(), ranking.end(), 0);
    std::ranges::stable_sort(ranking, std::greater(), [&](size_t climber) { return lengths[climber]; });
    const std::vector<Header> before = climbers_;
    for (size_t i = 0; i < before.size(); ++i)
      climbers_[i] = before[ranking[i % (before.size() / kSurvivorsOneIn)]];
  }

  // Each header climbs on from a climber at random, so that they differ and their order cannot be learnt.
  std::vector<Header> trace() {
    std::vector<Header> headers(ordinary_.size());
    for (Header& header : headers) header = climbers_[random_() % climbers_.size()];
    climb(headers, kScatteringSteps);
    return headers;
  }

 private:
  void climb(std::vector<Header>& headers, unsigned steps) {
    std::vector<size_t> lengths = engine_.count_steps(headers);
    for (unsigned step = 0; step < steps; ++step) {
      std::vector<Header> varied = headers;
      for (Header& header : varied) header = vary(header);
      const std::vector<size_t> new_lengths = engine_.count_steps(varied);
      for (size_t i = 0; i < headers.size(); ++i) {
        if (new_lengths[i] < lengths[i]) continue;
        headers[i] = varied[i];
        lengths[i] = new_lengths[i];
      }
    }
  }

  // Another rule's value leads to more leaves, and new low bits miss the rule that let a lookup skip some.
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

  const EngineLookup& engine_;
  std::span<const Header> ordinary_;
  std::mt19937_64 random_;
  std::vector<Header> climbers_;
};

}  // namespace

std::vector<Header> trace_with_misses(std::span<const Header> ordinary, uint64_t seed) {
  std::mt19937_64 random(seed + 1);
  std::vector<Header> trace(ordinary.begin(), ordinary.end());
  for (Header& header : trace) {
    if (random() % 2 == 0) continue;
    header.src = random();
    header.dst = random();
    header.src_port = random();
    header.dst_port = random();
  }
  return trace;
}

std::vector<Header> crossed_trace(std::span<const Header> ordinary, uint64_t seed) {
  std::mt19937_64 random(seed + 2);
  const auto any = [&]() -> const Header& { return ordinary[random() % ordinary.size()]; };
  std::vector<Header> trace(ordinary.size());
  for (Header& header : trace)
    header = {any().src, any().dst, any().src_port, any().dst_port, any().protocol};
  return trace;
}

std::array<std::vector<Header>, 2> aim_traces(const EngineLookup& engine, std::span<const Header> ordinary,
                                              uint64_t seed) {
  PathSearch search(engine, ordinary, seed);
  search.climb_all(kFirstSteps);
  std::vector<Header> scattered = search.trace();
  for (unsigned selection = 0; selection < kSelections; ++selection) {
    search.select();
    search.climb_all(kStepsPerSelection);
  }
  return {search.trace(), std::move(scattered)};
}

}  // namespace weir::bench
