#include "weir/modules/detect/udp_sessions.h"

#include <map>

namespace weir::detect {
namespace {

bool comes_from_a_client(FlowSamples flow) {
  const Header& first = flow.front()->header;
  const uint16_t port = first.values[kSrcPort];
  const auto is_like_first = [&](const HeaderSample* sample) {
    return sample->header.kind == Kind::Udp && sample->header.values[kTtl] == first.values[kTtl];
  };
  return port >= kFirstHighPort && std::ranges::count(kAmplifierPorts, port) == 0 &&
         std::ranges::all_of(flow, is_like_first);
}

// As RTP, WireGuard, DTLS and most games do: beside bytes that stay, 16 bits rise a little each time.
bool counts_its_packets(FlowSamples flow) {
  constexpr unsigned kLongestStep = 1024;
  constexpr size_t kLeastSteadyBytes = 4;
  constexpr size_t kBytes = sizeof(HeaderSample::payload);
  size_t steps[2][kBytes - 1] = {};  // by byte order and place
  for (size_t i = 1; i < flow.size(); ++i) {
    const auto& before = flow[i - 1]->payload;
    const auto& now = flow[i]->payload;
    size_t steady = 0;
    for (size_t at = 0; at < kBytes; ++at) steady += before[at] == now[at] ? 1 : 0;
    for (size_t at = 0; at + 1 < kBytes && steady >= kLeastSteadyBytes; ++at) {
      for (const size_t order : {0, 1}) {
        const auto step = static_cast<uint16_t>((now[at + order] - before[at + order]) * 256 +
                                                now[at + 1 - order] - before[at + 1 - order]);
        steps[order][at] += step != 0 && step <= kLongestStep ? 1 : 0;
      }
    }
  }
  // One random byte beside a steady one rises half of the time, so it takes many steps to tell.
  const size_t most = std::max(std::ranges::max(steps[0]), std::ranges::max(steps[1]));
  return most >= 2 && 10 * most >= 9 * (flow.size() - 1);
}

bool varies_its_length(FlowSamples flow) {
  return std::ranges::any_of(flow, [&](const HeaderSample* sample) {
    return sample->header.values[kLength] != flow.front()->header.values[kLength];
  });
}

// A protocol has its usual lengths, such as full datagrams and acknowledgements.
bool has_usual_lengths(std::vector<uint16_t> lengths) {
  constexpr unsigned kWidth = 128;
  std::ranges::sort(lengths);
  const size_t part = lengths.size() * 2 / 5;
  for (size_t i = 0; i + part < lengths.size(); ++i) {
    if (static_cast<unsigned>(lengths[i + part] - lengths[i]) <= kWidth) return true;
  }
  return false;
}

// The clients' flows to one port.
struct PortFlows {
  std::vector<size_t> flows;
  std::vector<uint16_t> lengths;
  size_t varying = 0;
  size_t counting = 0;
  size_t long_enough = 0;  // to show that they count
  double ordinary_share = 0;

  bool count_their_packets() const { return counting != 0 && 2 * counting >= long_enough; }
  bool converse() const {
    constexpr size_t kLeastSamples = 24;
    return lengths.size() >= kLeastSamples && 4 * varying >= flows.size() && has_usual_lengths(lengths);
  }
};

}  // namespace

std::vector<bool> find_udp_sessions(std::span<const FlowSamples> flows, const Ordinary& ordinary) {
  // With this share, the baseline tells better what the service's packets look like.
  constexpr double kKnownShare = 0.02;
  std::map<uint16_t, PortFlows> ports;
  for (size_t i = 0; i < flows.size(); ++i) {
    if (!comes_from_a_client(flows[i])) continue;
    PortFlows& port = ports[flows[i].front()->header.values[kDstPort]];
    port.flows.push_back(i);
    for (const HeaderSample* sample : flows[i]) port.lengths.push_back(sample->header.values[kLength]);
    port.varying += varies_its_length(flows[i]) ? 1 : 0;
    port.counting += counts_its_packets(flows[i]) ? 1 : 0;
    port.long_enough += flows[i].size() > 2 ? 1 : 0;
  }
  for (const auto& [header, share] : ordinary.packets) {
    const auto port = header.kind == Kind::Udp ? ports.find(header.values[kDstPort]) : ports.end();
    if (port != ports.end()) port->second.ordinary_share += share;
  }
  std::vector<bool> sessions(flows.size());
  for (const auto& [number, port] : ports) {
    if (port.ordinary_share >= kKnownShare || (!port.count_their_packets() && !port.converse())) continue;
    for (const size_t flow : port.flows) sessions[flow] = true;
  }
  return sessions;
}

}  // namespace weir::detect
