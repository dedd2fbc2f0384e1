#include "weir/modules/detect/flow_facts.h"

#include <numeric>

#include "weir/modules/detect/udp_sessions.h"

namespace weir::detect {
namespace {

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
  std::vector<const HeaderSample*> sorted;
  for (const uint32_t place : places) all += sorted.emplace_back(samples[place])->weight;
  std::vector<FlowSamples> flows;  // of several samples
  for (auto first = sorted.begin(), end = first; first != sorted.end(); first = end) {
    end = std::find_if(first, sorted.end(),
                       [&](const HeaderSample* each) { return each->flow != (*first)->flow; });
    if (end - first > 1) flows.emplace_back(first, end);
  }

  const std::vector<bool> sessions = find_udp_sessions(flows, ordinary);
  std::vector<FlowFacts> facts(samples.size());
  for (size_t i = 0; i < flows.size(); ++i) {
    const FlowSamples flow = flows[i];
    double packets = 0;
    for (const HeaderSample* sample : flow) packets += sample->weight;
    const bool is_connection = sessions[i] || opens_and_goes_on(flow) || moves_on(flow);
    const bool is_heavy = flow.size() >= kHeavySamples && packets >= kHeavyShare * all;
    const Role role = is_heavy && (is_connection || is_transfer(flow, ordinary)) ? Role::Transfer
                      : is_connection                                            ? Role::Connection
                                                                                 : Role::Unknown;
    for (const uint32_t place : std::span(places).subspan(flow.data() - sorted.data(), flow.size()))
      facts[place] = {role, is_heavy ? 1 : static_cast<uint32_t>(flow.size())};
  }
  return facts;
}

}  // namespace weir::detect
