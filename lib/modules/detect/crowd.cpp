#include "weir/modules/detect/crowd.h"

#include <map>

namespace weir::detect {
namespace {

struct Rise {
  double seen = 0;
  double expected = 0;

  double excess() const { return std::max(seen - expected, 0.0); }
  bool has_doubled() const { return seen > 2 * expected; }
};

// Transfers and UDP sessions are left out: they are known to be real, and say nothing of the other packets.
template <class Test>
Rise rise_of(const Uncovered& surge, Test test) {
  Rise rise;
  for (size_t i = 0; i < surge.samples.size(); ++i) {
    const HeaderSample& sample = *surge.samples[i];
    const Role role = surge.flows[i].role;
    const bool is_known =
        role == Role::Transfer || (role == Role::Connection && sample.header.kind == Kind::Udp);
    rise.seen += !is_known && test(sample.header) ? sample.weight : 0;
  }
  for (const auto& [header, share] : surge.ordinary)
    rise.expected += test(header) ? share * surge.expected : 0;
  return rise;
}

// The port that a good part of the signature's packets have there.
std::optional<uint16_t> main_port(const Signature& signature, const Uncovered& surge, Feature side) {
  std::map<uint16_t, double> packets;
  double all = 0;
  for (const HeaderSample* sample : surge.samples) {
    if (!signature.matches(sample->header)) continue;
    packets[sample->header.values[side]] += sample->weight;
    all += sample->weight;
  }
  const auto most = std::max_element(packets.begin(), packets.end(), [](const auto& one, const auto& other) {
    return one.second < other.second;
  });
  return most != packets.end() && most->second >= all / 4 ? std::optional(most->first) : std::nullopt;
}

// Real clients open connections, ask and acknowledge.
bool has_conversations(const Uncovered& surge, uint16_t port) {
  const auto rise = [&](Kind kind, std::optional<bool> payload) {
    const Rise found = rise_of(surge, [&](const Header& header) {
      return header.kind == kind && header.values[kDstPort] == port &&
             payload.value_or(header.has_payload) == header.has_payload;
    });
    return found.has_doubled() ? found.excess() : 0;
  };
  const double syns = rise(Kind::Syn, std::nullopt);
  const double requests = rise(Kind::Segment, true);
  const double acks = rise(Kind::Segment, false);
  const double all = syns + requests + acks;
  return syns > 0.02 * all && syns < 0.5 * all && requests > 0.1 * all && acks > 0.1 * all;
}

}  // namespace

bool is_part_of_crowd(const Signature& signature, std::span<const Signature> found, const Uncovered& surge) {
  if (signature.kind != Kind::Segment && signature.kind != Kind::Udp) return false;
  // Clients choose their ports at random. What comes from one port may still be a server's answers.
  Feature side = kDstPort;
  std::optional<uint16_t> port =
      signature.fixes(kSrcPort) ? std::nullopt : main_port(signature, surge, kDstPort);
  if (!port) {
    side = kSrcPort;
    port = main_port(signature, surge, kSrcPort);
    if (!port || (signature.kind == Kind::Udp && *port != 443)) return false;
  }
  if (signature.kind == Kind::Segment && side == kDstPort && has_conversations(surge, *port)) return true;

  // Beside a flood, the rest of a service's traffic stays as it was.
  const auto is_of_service = [&](const Header& header) {
    return header.kind == signature.kind && header.values[side] == *port;
  };
  const Rise covered = rise_of(
      surge, [&](const Header& header) { return is_of_service(header) && any_matches(found, header); });
  const Rise rest = rise_of(
      surge, [&](const Header& header) { return is_of_service(header) && !any_matches(found, header); });
  const bool is_uniform = signature.fixes(kLength, 1) || signature.fixes(kTtl, 1);
  return rest.excess() > covered.seen / (is_uniform ? 3 : 8) && rest.seen > 1.5 * rest.expected;
}

bool is_syn_flood(std::span<const Signature> found, const Uncovered& surge) {
  const Rise syns = rise_of(surge, [](const Header& header) { return header.kind == Kind::Syn; });
  const auto is_left = [&](const Header& header) {
    return header.kind == Kind::Segment && !any_matches(found, header);
  };
  const Rise segments = rise_of(surge, is_left);
  const Rise requests =
      rise_of(surge, [&](const Header& header) { return header.has_payload && is_left(header); });
  // A connection sends at least two segments behind its SYN, and some carry data.
  return syns.excess() > 0.5 * syns.expected &&
         syns.excess() > 0.75 * std::min(segments.excess(), 8 * requests.excess());
}

}  // namespace weir::detect
