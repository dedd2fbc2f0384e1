#include "weir/modules/detect/search.h"

#include <cmath>
#include <set>

#include "weir/modules/detect/crowd.h"
#include "weir/modules/detect/fitter.h"

namespace weir::detect {
namespace {

constexpr size_t kMostSurgePoints = 3072;
constexpr size_t kMostConnectionPoints = 1024;
constexpr size_t kLeastSurgeSamples = 12;
constexpr double kMostConnectionHarm = 0.02;

// Loads, as multiples of the threshold. A flood below the first is not what has raised the alarm.
constexpr double kLeastFloodLoad = 0.25;
constexpr double kLeastSignatureLoad = 0.02;
constexpr double kLeastShareOfSurge = 0.003;

Signature known_amplifiers() {
  Signature signature{.kind = Kind::Udp};
  signature.allowed[kSrcPort] = just({std::begin(kAmplifierPorts), std::end(kAmplifierPorts)});
  signature.allowed[kLength] = {{200, 65535}};
  return signature;
}

// Whether real clients would never be so alike, whatever services the target has.
bool is_machine_made(const Signature& signature, const Fitter& fitter, const Ordinary& ordinary) {
  if (signature.kind != Kind::Udp && signature.kind != Kind::Segment) return true;
  if (signature.fixes(kTtl, 1)) return true;
  if (signature.fixes(kSrcPort)) {
    const ValueRanges& ports = signature.allowed[kSrcPort];
    const bool is_large =
        !signature.allowed[kLength].empty() && signature.allowed[kLength].front().low >= 512;
    return !allows(ports, 80) && !allows(ports, 443) && (!allows(ports, 53) || is_large);
  }
  if (!fitter.commonest(kSrcPort) && !fitter.commonest(kDstPort)) return true;
  // Bare ACKs are all alike anyway, unless other addresses show that they differ from these.
  return signature.fixes(kLength, 1) && (signature.kind == Kind::Udp || ordinary.all_samples >= 200);
}

void scatter(std::span<Fitter::Point> points) {
  constexpr unsigned kLongestUsualLength = 1500;
  SamplingRandom random(1);
  for (Fitter::Point& point : points) {
    auto& values = point.header.values;
    for (const Feature side : {kSrcPort, kDstPort}) {
      if (values[side] >= kFirstHighPort)
        values[side] = static_cast<uint16_t>(kFirstHighPort + random.bits() % (65536 - kFirstHighPort));
    }
    values[kLength] = static_cast<uint16_t>(random.bits() % (kLongestUsualLength + 1));
  }
}

class Search {
 public:
  Search(const Surge& surge, const SearchTerms& terms)
      : surge_(surge), terms_(terms), expected_(terms.ordinary.pps * surge.seconds) {
    for (const HeaderSample* sample : surge.samples) {
      all_ += sample->volume();
      if (any_matches(terms.held, sample->header)) {
        held_ += sample->volume();
      } else {
        samples_.push_back(sample);
      }
    }
    flows_.resize(samples_.size());
    for (const Ordinary::Packet& packet : terms.ordinary.packets) {
      if (!any_matches(terms.held, packet.header)) {
        ordinary_.push_back(packet);
      } else if (packet.header.kind != Kind::Syn) {
        harm_ += packet.share;
      }
    }
  }

  Findings run() {
    bool stands_out = false;
    for (unsigned kind = 0; kind < kKinds; ++kind) stands_out |= excess_of(Kind(kind)) > 0;
    if (!stands_out || !has_room()) return {};
    flows_ = study_flows(samples_, terms_.ordinary);
    find_drops();
    weed_out();
    if (has_room()) find_challenge();
    if (!is_a_flood()) found_.clear();
    return {std::move(found_), true};
  }

 private:
  struct Candidate {
    Signature signature;
    double packets = 0;  // of the flood
    double harm = 0;
  };

  bool has_room() const { return terms_.held.size() + found_.size() < kMostSignatures; }
  bool is_left(const Header& header, Kind kind) const {
    return header.kind == kind && !any_matches(found_, header);
  }
  bool is_broad(Kind kind) const { return (terms_.broad_kinds >> static_cast<unsigned>(kind) & 1) != 0; }
  double load(const Volume& volume) const { return surge_.above.load(volume, surge_.seconds); }
  Uncovered uncovered() const { return {samples_, flows_, ordinary_, expected_}; }

  // Of the samples that are not known to be real.
  template <class Test>
  Volume volume_of(Test test) const {
    Volume volume;
    for (size_t i = 0; i < samples_.size(); ++i) {
      if (flows_[i].role == Role::Unknown && test(samples_[i]->header)) volume += samples_[i]->volume();
    }
    return volume;
  }

  // How many packets of the kind may be a flood's that is still to be covered; 0 if chance explains them.
  double excess_of(Kind kind) const {
    double seen = 0;
    double expected = 0;
    double squares = 0;
    for (size_t i = 0; i < samples_.size(); ++i) {
      const double weight = is_left(samples_[i]->header, kind) ? samples_[i]->weight : 0;
      seen += weight;
      squares += weight * weight * flows_[i].repeats;
    }
    for (const auto& [header, share] : ordinary_) expected += is_left(header, kind) ? share * expected_ : 0;
    const Volume unknown = volume_of([&](const Header& header) { return is_left(header, kind); });
    if (unknown.samples < kLeastSurgeSamples) return 0;
    const double excess = std::min(seen - expected, unknown.packets);
    const double noise = std::sqrt(expected * squares / seen);
    const bool matters = excess >= kLeastShareOfSurge * all_.packets &&
                         load(unknown) * excess / unknown.packets >= kLeastSignatureLoad;
    return matters && excess > 3 * noise ? excess : 0;
  }

  // With `scattered`, it sees the surge as if its lengths and high ports were random.
  Fitter make_fitter(Kind kind, double excess, bool scattered = false) const {
    std::vector<size_t> unknown;
    std::vector<size_t> real;
    Volume all_real;
    double packets = 0;
    double by_flow = 0;  // the same, with one packet of each flow
    for (size_t i = 0; i < samples_.size(); ++i) {
      const bool is_real = flows_[i].role != Role::Unknown;
      if (is_real) all_real += samples_[i]->volume();
      if (!is_left(samples_[i]->header, kind)) continue;
      (is_real ? real : unknown).push_back(i);
      packets += is_real ? 0 : samples_[i]->weight;
      by_flow += is_real ? 0 : samples_[i]->weight / static_cast<double>(flows_[i].repeats);
    }
    // Visits at most so many, each with the packets that it then stands for.
    const auto pick = [&](std::span<const size_t> places, size_t most, auto visit) {
      const size_t count = std::min(places.size(), most);
      for (size_t n = 0; n < count; ++n) {
        const size_t i = places[n * places.size() / count];
        visit(i, samples_[i]->weight * static_cast<double>(places.size()) / static_cast<double>(count));
      }
    };
    std::vector<Fitter::Point> points;
    const double unit = packets / by_flow / excess;
    pick(unknown, kMostSurgePoints, [&](size_t i, double weight) {
      points.push_back(
          {.header = samples_[i]->header, .gain = weight / flows_[i].repeats * unit, .packets = weight});
    });
    if (scattered) scatter(points);
    const double flow_gain = packets * unit / static_cast<double>(points.size());
    // A few connections are too small a sample to refuse a signature by, and a flood could forge as many.
    const double mean_weight = all_real.packets / static_cast<double>(std::max<size_t>(all_real.samples, 1));
    const double whole = std::max({all_real.packets, expected_, 200 * mean_weight});
    pick(real, kMostConnectionPoints, [&](size_t i, double weight) {
      points.push_back({.header = samples_[i]->header, .connections = weight / whole});
    });
    for (const auto& [header, share] : ordinary_) {
      if (!is_left(header, kind)) continue;
      points.push_back({.header = header,
                        .gain = -share * expected_ / excess,
                        .packets = -share * expected_,
                        .ordinary = share});
    }
    const double surge_grain =
        std::min(flow_gain, packets / excess / static_cast<double>(kLeastSurgeSamples));
    return {kind, std::move(points), {surge_grain, terms_.ordinary.grain}};
  }

  // It starts from all of the kind, and then from each value that much of it shares. From each start it grows
  // more cautious until it does next to no harm.
  std::vector<Candidate> candidates_of(Kind kind) const {
    const double excess = excess_of(kind);
    if (excess == 0 || (terms_.knowledge == Knowledge::None && kind != Kind::Udp)) return {};
    Fitter fitter = make_fitter(kind, excess);
    std::vector<Candidate> candidates;
    const auto consider = [&](Signature signature) {
      const Fitter::Totals totals = fitter.measure(signature);
      const bool is_believed =
          terms_.knowledge != Knowledge::Little || is_machine_made(signature, fitter, terms_.ordinary);
      if (is_believed && totals.packets > 0 && totals.ordinary <= kMostHarm &&
          totals.connections <= kMostConnectionHarm)
        candidates.push_back({std::move(signature), std::min(totals.packets, excess), totals.ordinary});
      return totals;
    };
    if (terms_.knowledge == Knowledge::None) {
      consider(fitter.narrow(known_amplifiers()));
      return candidates;
    }
    if (is_broad(kind) && terms_.knowledge == Knowledge::Enough) {
      consider(make_fitter(kind, excess, true).improve({.kind = kind}, 0, 2));
      if (!candidates.empty() && candidates.back().packets >= 0.99 * excess) return candidates;
    }
    for (const Feature seed : {kFeatures, kSrcPort, kLength, kDstPort, kTtl}) {
      Signature signature{.kind = kind};
      if (seed != kFeatures) {
        const std::optional<uint16_t> value = fitter.commonest(seed);
        if (!value) continue;
        signature.allowed[seed] = just({*value});
      }
      for (const double caution : {0.5, 2.0, 8.0, 32.0}) {
        signature = fitter.improve(std::move(signature), 1U << seed, caution);
        const Fitter::Totals totals = consider(fitter.narrow(signature));
        if (totals.ordinary > kMostHarm / 8 || totals.connections > kMostConnectionHarm) continue;
        if (!candidates.empty() && candidates.back().packets >= 0.998 * excess) return candidates;
        break;
      }
    }
    return candidates;
  }

  // Takes the best candidate again and again. One that covers a part of the surge should use only that part
  // of the harm that is left, so that the others have room.
  void find_drops() {
    std::array<std::vector<Candidate>, kKinds> candidates;
    double surge = 0;
    for (unsigned kind = 0; kind < kKinds; ++kind) {
      if (Kind(kind) == Kind::Syn) continue;
      candidates[kind] = candidates_of(Kind(kind));
      surge += excess_of(Kind(kind));
    }
    while (has_room() && surge > 0) {
      const Candidate* best = nullptr;
      double best_rank = -1;
      for (const std::vector<Candidate>& of_kind : candidates) {
        for (const Candidate& each : of_kind) {
          const double part = each.packets / surge;
          if (harm_ + each.harm > kMostHarm || each.packets < kLeastShareOfSurge * all_.packets) continue;
          const double overdrawn = std::max(each.harm / kMostHarm - part * (1 - harm_ / kMostHarm), 0.0);
          const double rank = part - each.harm - overdrawn;
          if (best != nullptr && rank <= best_rank + 0.001) continue;
          best = &each;
          best_rank = rank;
        }
      }
      if (best == nullptr) return;
      const Kind kind = best->signature.kind;
      found_.push_back(spare_services(best->signature, terms_.ordinary.services, samples_, expected_));
      harm_ += best->harm;
      surge -= best->packets;
      candidates[static_cast<unsigned>(kind)] = candidates_of(kind);
    }
  }

  bool has_many_flows(const Signature& signature) const {
    constexpr size_t kMany = 10;
    std::set<uint64_t> flows;
    for (size_t i = 0; i < samples_.size() && flows.size() < kMany; ++i) {
      if (signature.matches(samples_[i]->header)) flows.insert(samples_[i]->flow);
    }
    return flows.size() == kMany;
  }

  // `rest` is what none of those found covers.
  bool is_flood(const Signature& signature, double rest) const {
    const Volume volume = volume_of([&](const Header& header) { return signature.matches(header); });
    if (volume.samples < kLeastSurgeSamples || load(volume) < kLeastSignatureLoad) return false;
    // When all traffic grows, so does each rare part of it.
    const double usual =
        (terms_.ordinary.share_of({&signature, 1}) + 3 * terms_.ordinary.grain) * std::max(rest, expected_);
    if (volume.packets < 6 * usual || volume.packets < (rest - expected_) / 10) return false;
    const bool is_large = load(volume) >= kLeastFloodLoad;
    if (terms_.knowledge == Knowledge::Enough
            ? !is_large && !has_many_flows(signature)
            : !is_large || (load(volume) < 1 && volume.packets < all_.packets / 8))
      return false;
    return !is_part_of_crowd(signature, found_, uncovered());
  }

  // Each that goes adds to the rest, by which the others are judged.
  void weed_out() {
    for (size_t before = SIZE_MAX; found_.size() < before;) {
      before = found_.size();
      const double rest =
          volume_of([&](const Header& header) {
            return header.kind != Kind::Syn && header.kind != Kind::Malformed && !any_matches(found_, header);
          }).packets;
      std::vector<Signature> kept;
      std::copy_if(found_.begin(), found_.end(), std::back_inserter(kept),
                   [&](const Signature& each) { return is_flood(each, rest); });
      found_ = std::move(kept);
    }
  }

  // A challenge only delays a real client, so it may take in any part of ordinary traffic if it must.
  void find_challenge() {
    constexpr double kCaution = 0.1;
    const double excess = excess_of(Kind::Syn);
    if (excess == 0 || !is_syn_flood(found_, uncovered())) return;
    Signature signature{.kind = Kind::Syn};
    if (!is_broad(Kind::Syn)) {
      Fitter fitter = make_fitter(Kind::Syn, excess);
      signature = fitter.narrow(fitter.improve(std::move(signature), 0, kCaution));
    }
    found_.push_back(std::move(signature));
  }

  bool is_a_flood() const {
    Volume covered = volume_of([&](const Header& header) { return any_matches(found_, header); });
    if (terms_.needs_majority && covered.packets < (all_.packets - held_.packets - expected_) / 2)
      return false;
    if (!terms_.needs_majority) covered += held_;
    return load(covered) >= kLeastFloodLoad;
  }

  const Surge& surge_;
  const SearchTerms& terms_;
  const double expected_;  // ordinary packets in the surge's time
  Volume all_;
  Volume held_;
  // Both without what the held signatures match.
  std::vector<const HeaderSample*> samples_;
  std::vector<Ordinary::Packet> ordinary_;
  std::vector<FlowFacts> flows_;  // by sample
  std::vector<Signature> found_;
  double harm_ = 0;  // by the held signatures and those found
};

}  // namespace

Findings find_signatures(const Surge& surge, const SearchTerms& terms) { return Search(surge, terms).run(); }

}  // namespace weir::detect
