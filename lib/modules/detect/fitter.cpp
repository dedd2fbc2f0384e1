#include "weir/modules/detect/fitter.h"

#include <cmath>
#include <utility>

#include "weir/packet/burst.h"

namespace weir::detect {
namespace {

constexpr double kLeastPrice = 0.0004;
constexpr double kConnectionHarm = 0.4;  // beside that of ordinary traffic, of which there are more samples
constexpr unsigned kMostFitSteps = 10;
constexpr size_t kMostFixedValues = 4;

bool is_ordered(Feature feature) {
  return feature == kTtl || feature == kSrcPort || feature == kDstPort || feature == kLength;
}

// Routes and middleboxes change these, and FlowSpec has no TTL, so they come last.
bool is_incidental(Feature feature) { return feature == kTtl || feature == kTos || feature == kDontFragment; }

// How far the values of a flood may reach beyond those of its samples.
unsigned margin_of(unsigned low, unsigned high, size_t points) {
  return static_cast<unsigned>((8 * size_t{high - low} + points / 2) / std::max<size_t>(points, 1));
}

}  // namespace

Fitter::Fitter(Kind kind, std::vector<Point> points, Grain grain)
    : kind_(kind), points_(std::move(points)), grain_(grain), misses_(points_.size()) {
  std::vector<uint32_t> keys(points_.size());
  for (const unsigned feature : Bits(features_of(kind))) {
    for (uint32_t i = 0; i < points_.size(); ++i)
      keys[i] = uint32_t{points_[i].header.values[feature]} << 16 | i;
    std::sort(keys.begin(), keys.end());
    for (const uint32_t key : keys) rising_[feature].push_back(key & 0xffff);
  }
}

void Fitter::apply(Feature feature, const ValueRanges& allowed) {
  const unsigned bit = 1U << feature;
  for (size_t i = 0; i < points_.size(); ++i)
    misses_[i] = static_cast<uint16_t>(allows(allowed, points_[i].header.values[feature]) ? misses_[i] & ~bit
                                                                                          : misses_[i] | bit);
}

// Of the points that meet all the other conditions.
std::vector<Fitter::Bin> Fitter::bins(Feature feature, double caution) const {
  constexpr unsigned kPeersOfService = 3;
  const bool is_port = feature == kSrcPort || feature == kDstPort;
  // A client's port and TTL come and go with its flow, so they would say little of the next one.
  const double surcharge = (is_port ? 0.004 : is_incidental(feature) ? 0.001 : 0) * std::max(caution, 1.0);
  std::vector<Bin> all;
  double variance = 0;
  unsigned peers = 0;
  uint16_t last_peer = 0;
  for (const uint32_t i : rising_[feature]) {
    if ((misses_[i] & ~(1U << feature)) != 0) continue;
    const Point& point = points_[i];
    const uint16_t value = point.header.values[feature];
    if (all.empty() || all.back().value != value) {
      all.push_back({value, 0, 0, is_port && value < 1024 ? 0 : surcharge});
      peers = 0;
    }
    Bin& bin = all.back();
    bin.surge_points += point.gain > 0 ? 1 : 0;
    bin.worth += point.gain - caution * (point.ordinary + kConnectionHarm * point.connections);
    if (point.gain >= 0) continue;
    variance += point.gain * (point.gain - grain_.gain);
    const uint16_t peer = point.header.values[feature == kSrcPort ? kDstPort : kSrcPort];
    if (is_port && std::exchange(last_peer, peer) != peer && ++peers > kPeersOfService) bin.edge_price = 0;
  }
  const double price = std::max({kLeastPrice, 2 * grain_.gain, 1.5 * caution * grain_.ordinary});
  // The ordinary packets in the surge are never quite those that were expected, which matters little at the
  // ports of services.
  const double noise = std::max(0.7 * std::sqrt(variance), price);
  for (Bin& bin : all) bin.edge_price += is_port && bin.edge_price == 0 ? price : noise;
  return all;
}

std::vector<Fitter::Bin> Fitter::surge_bins(Feature feature, const Signature& signature) const {
  std::vector<Bin> all;
  for (const uint32_t i : rising_[feature]) {
    const Point& point = points_[i];
    if (point.gain <= 0 || !signature.matches(point.header)) continue;
    const uint16_t value = point.header.values[feature];
    if (all.empty() || all.back().value != value) all.push_back({value, 0, 0});
    ++all.back().surge_points;
    all.back().worth += point.gain;
  }
  return all;
}

double Fitter::worth_of(Feature feature, const ValueRanges& allowed, std::span<const Bin> bins) {
  if (bins.empty()) return allowed.empty() ? 0 : -kLeastPrice;
  double worth = allowed.empty() ? 0 : -kLeastPrice;
  size_t edges = 0;
  bool was_in = false;
  for (size_t i = 0; i < bins.size(); ++i) {
    const bool is_in = allows(allowed, bins[i].value);
    worth += is_in ? bins[i].worth : 0;
    if (std::exchange(was_in, is_in) == is_in || i == 0) continue;
    if (is_ordered(feature) || edges++ == 0) worth -= std::min(bins[i - 1].edge_price, bins[i].edge_price);
  }
  return worth;
}

// For a feature whose values have no order: a short list, or all but one.
ValueRanges Fitter::best_values(Feature feature, std::span<const Bin> bins) const {
  std::vector<uint16_t> good;
  std::vector<uint16_t> bad;
  for (const Bin& bin : bins) {
    if (bin.worth > bin.edge_price) good.push_back(bin.value);
    if (bin.worth < -bin.edge_price) bad.push_back(bin.value);
  }
  const bool can_leave_out = !bad.empty() && bad.size() <= kMostListed && bad.size() < bins.size() &&
                             (feature != kTcpFlags || kind_ == Kind::OtherTcp);
  ValueRanges listed = good.size() <= kMostListed ? just(std::move(good)) : ValueRanges();
  ValueRanges others = can_leave_out ? all_but(just(std::move(bad)), feature) : ValueRanges();
  if (worth_of(feature, others, bins) > worth_of(feature, listed, bins) + kLeastPrice) return others;
  return listed;
}

// The Viterbi algorithm over the bins, each of which is in or out, with a price for each change.
ValueRanges Fitter::best_ranges(Feature feature, std::span<const Bin> bins, double markup) {
  if (bins.empty()) return {};
  // Whether the best way to be out, and to be in, came from the other.
  std::vector<std::array<bool, 2>> changed(bins.size());
  double out = 0;
  double in = 0;
  for (size_t i = 0; i < bins.size(); ++i) {
    const double price = markup * std::min(bins[i].edge_price, bins[i == 0 ? 0 : i - 1].edge_price);
    changed[i] = {in - price > out, out - price > in};
    const double next_out = std::max(out, in - price);
    in = std::max(in, out - price) + bins[i].worth;
    out = next_out;
  }
  std::vector<bool> is_in(bins.size());
  bool state = in >= out;
  for (size_t i = bins.size(); i-- > 0;) {
    is_in[i] = state;
    state = state != changed[i][state ? 1 : 0];
  }

  ValueRanges ranges;
  for (size_t first = 0, end = 0; first < bins.size(); first = end) {
    size_t points = 0;
    for (; end < bins.size() && is_in[end] == is_in[first]; ++end) points += bins[end].surge_points;
    if (!is_in[first]) continue;
    const auto margin = static_cast<int>(margin_of(bins[first].value, bins[end - 1].value, points));
    const int low = first == 0 ? 0 : std::max(bins[first].value - margin, bins[first - 1].value + 1);
    const int high = end == bins.size() ? highest_value(feature)
                                        : std::min(bins[end - 1].value + margin, bins[end].value - 1);
    ranges.push_back({static_cast<uint16_t>(low), static_cast<uint16_t>(high)});
  }
  if (ranges.size() > kMostListed) return best_ranges(feature, bins, 2 * markup);
  return all_but(ranges, feature).empty() ? ValueRanges() : ranges;
}

Signature Fitter::improve(Signature signature, unsigned fixed, double caution) {
  for (const unsigned feature : Bits(features_of(kind_))) apply(Feature(feature), signature.allowed[feature]);
  for (unsigned step = 0, last = 0; step < kMostFitSteps; ++step) {
    Condition best{.worth = kLeastPrice / 4};
    std::optional<Feature> best_feature;
    for (const unsigned index : Bits(features_of(kind_) & ~fixed & ~last)) {
      const auto feature = Feature(index);
      const std::vector<Bin> all = bins(feature, caution);
      const double now = worth_of(feature, signature.allowed[feature], all);
      for (const ValueRanges& allowed :
           {ValueRanges(), is_ordered(feature) ? best_ranges(feature, all) : best_values(feature, all)}) {
        const double gained = worth_of(feature, allowed, all) - now;
        if (gained <= best.worth) continue;
        best = {allowed, gained};
        best_feature = feature;
      }
    }
    if (!best_feature) break;
    apply(*best_feature, best.allowed);
    signature.allowed[*best_feature] = std::move(best.allowed);
    last = 1U << *best_feature;
  }
  return signature;
}

Signature Fitter::narrow(Signature signature) const {
  constexpr uint32_t kLeastPoints = 5;
  constexpr unsigned kWidestLengths = 1200;
  // Ordinary packets that happen to match must not keep it from seeing what the others share.
  double strays = std::clamp(3 * grain_.gain, 0.001, 0.004);
  for (const Point& point : points_)
    strays += signature.matches(point.header) ? std::max(-2 * point.gain, 0.0) : 0;

  for (const Feature feature :
       {kProtocol, kFirstFragment, kSrcPort, kDstPort, kTcpFlags, kIcmpType, kLength}) {
    if ((features_of(kind_) >> feature & 1) == 0 || (feature == kTcpFlags && kind_ == Kind::Syn)) continue;
    std::vector<Bin> all = surge_bins(feature, signature);
    if (all.empty()) break;
    const unsigned low = all.front().value;
    const unsigned high = all.back().value;
    double left = 0;
    size_t points = 0;
    for (const Bin& bin : all) {
      left += bin.worth;
      points += bin.surge_points;
    }
    const size_t most = std::min(all.size(), kMostFixedValues);
    std::partial_sort(all.begin(), all.begin() + static_cast<ptrdiff_t>(most), all.end(),
                      [](const Bin& one, const Bin& other) {
                        return one.worth != other.worth ? one.worth > other.worth : one.value < other.value;
                      });
    std::vector<uint16_t> values;
    // Strays may have any value, but what many packets have is the flood's.
    for (const Bin& bin : std::span(all).first(most)) {
      if (bin.surge_points < kLeastPoints || (left <= strays && bin.worth < 4 * grain_.gain + strays / 2))
        break;
      values.push_back(bin.value);
      left -= bin.worth;
    }
    if (!values.empty() && left <= strays) {
      if (feature != kFirstFragment || values == std::vector<uint16_t>{1})
        signature.allowed[feature] = just(std::move(values));
    } else if (feature == kLength && signature.allowed[kLength].empty() && high - low <= kWidestLengths) {
      const unsigned margin = margin_of(low, high, points);
      signature.allowed[kLength] = {{static_cast<uint16_t>(low - std::min(low, margin)),
                                     static_cast<uint16_t>(std::min(high + margin, 65535U))}};
    }
  }
  return signature;
}

Fitter::Totals Fitter::measure(const Signature& signature) const {
  Totals totals;
  for (const Point& point : points_) {
    if (!signature.matches(point.header)) continue;
    totals.packets += point.packets;
    totals.ordinary += point.ordinary;
    totals.connections += point.connections;
  }
  return totals;
}

std::optional<uint16_t> Fitter::commonest(Feature feature) const {
  constexpr double kGoodPart = 0.15;
  const std::vector<Bin> all = surge_bins(feature, {.kind = kind_});
  const auto best = std::max_element(
      all.begin(), all.end(), [](const Bin& one, const Bin& other) { return one.worth < other.worth; });
  return best != all.end() && best->worth >= kGoodPart ? std::optional(best->value) : std::nullopt;
}

}  // namespace weir::detect
