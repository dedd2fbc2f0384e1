#include "weir/modules/detect/flow_facts.h"

#include <numeric>

namespace weir::detect {
namespace {

using FlowSamples = std::span<const HeaderSample* const>;  // in order of arrival

constexpr double kHeavyShare = 0.03;  // so a speed test's dozen flows are heavy, and a botnet's are not
constexpr size_t kHeavySamples = 12;
constexpr uint16_t kQuicPort = 443;

bool opens_and_goes_on(FlowSamples flow) {
  const auto syns = std::count_if(
      flow.begin(), flow.end(), [](const HeaderSample* sample) { return sample->header.kind == Kind::Syn; });
  return flow.front()->header.kind == Kind::Syn && syns <= 2 && flow.back()->header.kind == Kind::Segment;
}

// A flood's numbers stand still or jump about.
bool moves_on(FlowSamples flow) {
  constexpr uint32_t kLongestStep = 1U << 24;
  size_t steps = 0;
  for (size_t i = 1; i < flow.size(); ++i) {
    if (flow[i - 1]->header.kind != Kind::Segment || flow[i]->header.kind != Kind::Segment) continue;
    const uint32_t sent = flow[i]->sequence - flow[i - 1]->sequence;
    const uint32_t received = flow[i]->acknowledged - flow[i - 1]->acknowledged;
    steps += sent < kLongestStep && received < kLongestStep && sent + received != 0 ? 1 : 0;
  }
  return 2 * steps >= flow.size();
}

// For a heavy flow. Unless it is TCP or QUIC, it must look like the traffic of a service that the target has.
bool is_transfer(FlowSamples flow, const Ordinary& ordinary) {
  constexpr int kNearLength = 32;
  constexpr double kLeastShare = 0.005;
  const Header& header = flow[flow.size() / 2]->header;
  if (header.kind == Kind::Segment) {
    const auto segments = std::count_if(flow.begin(), flow.end(), [](const HeaderSample* sample) {
      return sample->header.kind == Kind::Segment;
    });
    return 10 * static_cast<size_t>(segments) >= 9 * flow.size();
  }
  if (header.kind != Kind::Udp && header.kind != Kind::OtherProtocol) return false;
  if (header.kind == Kind::Udp && header.values[kSrcPort] == kQuicPort) return true;
  double alike = 0;
  for (const auto& [known, share] : ordinary.packets) {
    if (known.values[kProtocol] == header.values[kProtocol] &&
        known.values[kDstPort] == header.values[kDstPort] &&
        std::abs(known.values[kLength] - header.values[kLength]) <= kNearLength)
      alike += share;
  }
  return alike >= kLeastShare;
}

}  // namespace

std::vector<FlowFacts> study_flows(std::span<const HeaderSample* const> samples, const Ordinary& ordinary) {
  std::vector<uint32_t> places(samples.size());
  std::iota(places.begin(), places.end(), 0);
  std::sort(places.begin(), places.end(), [&](uint32_t left, uint32_t right) {
    const HeaderSample& one = *samples[left];
    const HeaderSample& other = *samples[right];
    return one.flow != other.flow ? one.flow < other.flow : one.order < other.order;
  });
  double all = 0;
  for (const HeaderSample* sample : samples) all += sample->weight;

  std::vector<FlowFacts> facts(samples.size());
  std::vector<const HeaderSample*> flow;
  for (size_t start = 0; start < places.size(); start += flow.size()) {
    flow.clear();
    double packets = 0;
    for (size_t at = start; at < places.size() && samples[places[at]]->flow == samples[places[start]]->flow;
         ++at)
      packets += flow.emplace_back(samples[places[at]])->weight;
    if (flow.size() == 1) continue;
    const bool is_connection = opens_and_goes_on(flow) || moves_on(flow);
    const bool is_heavy = flow.size() >= kHeavySamples && packets >= kHeavyShare * all;
    const Role role = is_heavy && (is_connection || is_transfer(flow, ordinary)) ? Role::Transfer
                      : is_connection                                            ? Role::Connection
                                                                                 : Role::Unknown;
    for (size_t at = start; at < start + flow.size(); ++at)
      facts[places[at]] = {role, is_heavy ? 1 : static_cast<uint32_t>(flow.size())};
  }
  return facts;
}

}  // namespace weir::detect
