#include "weir/modules/detect/services.h"

#include <unordered_map>

namespace weir::detect {
namespace {

constexpr size_t kLeastServiceSamples = 3;

Feature naming_feature(Kind kind) {
  return kind == Kind::Icmp ? kIcmpType : kind == Kind::OtherProtocol ? kProtocol : kDstPort;
}

// Nothing for an answer to the target's own client, whose port means nothing.
std::optional<uint32_t> service_of(const Header& header) {
  const auto& values = header.values;
  const Feature feature = naming_feature(header.kind);
  const bool is_answer = values[kSrcPort] < kFirstHighPort && values[kDstPort] >= kFirstHighPort;
  if (header.kind == Kind::LaterFragment || header.kind == Kind::Malformed || is_answer) return std::nullopt;
  return uint32_t{values[kProtocol]} << 16 | values[feature];
}

// Nothing if no value would be left, or the condition would grow too long.
std::optional<Signature> leave_out(Signature signature, Feature feature, const ValueRanges& values) {
  constexpr size_t kMostRanges = 2 * kMostListed;
  ValueRanges& allowed = signature.allowed[feature];
  ValueRanges left;
  for (const ValueRange& other : all_but(values, feature)) {
    for (const ValueRange& own : allowed.empty() ? all_but({}, feature) : allowed) {
      const ValueRange both{std::max(own.low, other.low), std::min(own.high, other.high)};
      if (both.low <= both.high) left.push_back(both);
    }
  }
  if (left.empty() || left.size() > kMostRanges) return std::nullopt;
  allowed = std::move(left);
  return signature;
}

// Those of the service's packets that the signature takes, if they are few and each has come several times.
ValueRanges values_of(const Service& service, const Signature& signature, Feature feature) {
  constexpr size_t kMostValues = 4;
  std::vector<uint16_t> values;
  for (const Header& header : service.packets) {
    if (signature.matches(header)) values.push_back(header.values[feature]);
  }
  const ValueRanges ranges = just(values);
  const size_t count = count_values(ranges);
  const bool are_settled = feature == naming_feature(signature.kind) ||
                           (count <= kMostValues && values.size() >= kLeastServiceSamples * count);
  return are_settled ? ranges : ValueRanges();
}

}  // namespace

std::vector<Service> find_services(std::span<const Header> ordinary) {
  constexpr size_t kMostServices = 256;
  constexpr size_t kMostPackets = 48;
  std::unordered_map<uint32_t, std::vector<const Header*>> by_service;
  for (const Header& header : ordinary) {
    if (const std::optional<uint32_t> service = service_of(header)) by_service[*service].push_back(&header);
  }
  std::vector<const std::vector<const Header*>*> busiest;
  for (const auto& [service, packets] : by_service) {
    if (packets.size() >= kLeastServiceSamples) busiest.push_back(&packets);
  }
  std::ranges::sort(busiest, [](const auto* one, const auto* other) {
    return one->size() != other->size() ? one->size() > other->size() : one->front() < other->front();
  });
  busiest.resize(std::min(busiest.size(), kMostServices));

  std::vector<Service> services;
  for (const std::vector<const Header*>* packets : busiest) {
    Service& service = services.emplace_back();
    service.share = static_cast<double>(packets->size()) / static_cast<double>(ordinary.size());
    const size_t count = std::min(packets->size(), kMostPackets);
    for (size_t i = 0; i < count; ++i) service.packets.push_back(*(*packets)[i * packets->size() / count]);
  }
  return services;
}

Signature spare_services(Signature signature, std::span<const Service> services,
                         std::span<const HeaderSample* const> surge, double expected) {
  constexpr double kMostLetThrough = 0.004;
  constexpr unsigned kMostTries = 64;  // each takes a pass over the surge
  unsigned tries = 0;
  const auto packets_matching = [&](const Signature& each) {
    double packets = 0;
    for (const HeaderSample* sample : surge) packets += each.matches(sample->header) ? sample->weight : 0;
    return packets;
  };
  double least = (1 - kMostLetThrough) * packets_matching(signature);
  for (const Service& service : services) {
    const auto taken = static_cast<double>(std::ranges::count_if(
        service.packets, [&](const Header& header) { return signature.matches(header); }));
    // A large service is known well enough for the signature to weigh what it takes of it.
    if (4 * taken < static_cast<double>(service.packets.size())) continue;
    // Its own packets are in the surge too, and their number varies.
    const double own = 2 * service.share * expected * taken / static_cast<double>(service.packets.size());
    for (const Feature feature : {naming_feature(signature.kind), kSrcPort, kLength, kTtl}) {
      const ValueRanges values = values_of(service, signature, feature);
      if (values.empty() || (features_of(signature.kind) >> feature & 1) == 0) continue;
      std::optional<Signature> narrower = leave_out(signature, feature, values);
      if (!narrower) continue;
      if (++tries > kMostTries) return signature;
      const double left = packets_matching(*narrower);
      if (left < least - own) continue;
      least = std::min(least, left);
      signature = std::move(*narrower);
      break;
    }
  }
  return signature;
}

}  // namespace weir::detect
