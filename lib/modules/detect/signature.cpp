#include "weir/modules/detect/signature.h"

#include <netinet/in.h>

namespace weir::detect {
namespace {

void append_values(Bytes& match, Field field, const ValueRanges& ranges, bool negated) {
  for (const ValueRange& range : ranges) {
    // A range of flags or protocols would mean nothing to a reader.
    if (field != Field::TcpFlags && field != Field::IpProto && field != Field::IpTos) {
      append_term(match, {field, Term::Form::Range, false, range.low, range.high, {}, negated});
      continue;
    }
    for (unsigned value = range.low; value <= range.high; ++value)
      append_term(match, {.field = field, .first = value, .negated = negated});
  }
}

// As what it allows or as what it leaves out, whichever is shorter.
void append_condition(Bytes& match, Field field, Feature feature, const ValueRanges& allowed) {
  if (allowed.empty()) return;
  const ValueRanges others = all_but(allowed, feature);
  const bool negated = count_values(others) < count_values(allowed) &&
                       (others.size() < allowed.size() || count_values(others) <= 2 * kMostListed);
  append_values(match, field, negated ? others : allowed, negated);
}

void append_protocol(Bytes& match, const Signature& signature, bool ipv6) {
  const uint16_t icmp = ipv6 ? int{IPPROTO_ICMPV6} : int{IPPROTO_ICMP};
  std::vector<uint16_t> protocols;
  for (uint16_t protocol = 0; protocol <= highest_value(kProtocol); ++protocol) {
    const bool is_known = protocol == IPPROTO_TCP || protocol == IPPROTO_UDP || protocol == icmp;
    const bool is_of_kind = signature.kind == Kind::Udp             ? protocol == IPPROTO_UDP
                            : signature.kind == Kind::Icmp          ? protocol == icmp
                            : signature.kind == Kind::LaterFragment ? is_known
                            : signature.kind == Kind::OtherProtocol ? !is_known
                                                                    : protocol == IPPROTO_TCP;
    if (is_of_kind && allows(signature.allowed[kProtocol], protocol)) protocols.push_back(protocol);
  }
  append_condition(match, Field::IpProto, kProtocol, just(std::move(protocols)));
}

void append_ip_flags(Bytes& match, const Signature& signature, bool ipv6) {
  const auto& allowed = signature.allowed;
  const unsigned df_mask = !ipv6 && signature.fixes(kDontFragment, 1) ? kFlagDontFragment : 0;
  const unsigned df = allows(allowed[kDontFragment], 0) ? 0 : df_mask;
  const auto append = [&](unsigned value, unsigned mask) {
    append_term(match, {Field::IpFlags, Term::Form::Masked, false, value | df, mask | df_mask});
  };
  if (signature.kind == Kind::LaterFragment) return append(kFlagFragment, kPlainIpFlags);

  // A later fragment has the protocol too, but no ports and no type.
  const bool may_match_later = (signature.kind == Kind::Udp || signature.kind == Kind::Icmp) &&
                               allowed[kSrcPort].empty() && allowed[kDstPort].empty() &&
                               allowed[kIcmpType].empty();
  if (may_match_later || !allowed[kFirstFragment].empty()) {
    if (allows(allowed[kFirstFragment], 0)) append(0, kFlagFragment);
    if (allows(allowed[kFirstFragment], 1)) append(kPlainIpFlags, kPlainIpFlags);
  } else if (df_mask != 0) {
    append(0, 0);
  }
}

void append_tcp_flags(Bytes& match, const Signature& signature) {
  if (signature.fixes(kTcpFlags, kMostListed))
    return append_values(match, Field::TcpFlags, signature.allowed[kTcpFlags], false);
  const bool is_other = signature.kind == Kind::OtherTcp;
  if (signature.kind == Kind::Syn || is_other)
    append_term(match, {Field::TcpFlags, Term::Form::Masked, false, kSynFlags, kSynMask, {}, is_other});
  if (signature.kind == Kind::Segment || is_other)
    append_term(match,
                {Field::TcpFlags, Term::Form::Masked, false, kSegmentFlags, kSegmentMask, {}, is_other});
  if (is_other && !signature.allowed[kTcpFlags].empty())
    append_values(match, Field::TcpFlags, all_but(signature.allowed[kTcpFlags], kTcpFlags), true);
}

}  // namespace

uint16_t highest_value(Feature feature) {
  constexpr uint16_t kHighest[kFeatures] = {255, 255, 255, 1, 1, 65535, 65535, 4095, 255, 65535};
  return kHighest[feature];
}

ValueRanges just(std::vector<uint16_t> values) {
  std::sort(values.begin(), values.end());
  ValueRanges ranges;
  for (const uint16_t value : values) {
    if (ranges.empty() || ranges.back().high + 1 < value) ranges.push_back({value, value});
    ranges.back().high = value;
  }
  return ranges;
}

ValueRanges all_but(const ValueRanges& ranges, Feature feature) {
  ValueRanges others;
  unsigned next = 0;
  for (const ValueRange& range : ranges) {
    if (next < range.low)
      others.push_back({static_cast<uint16_t>(next), static_cast<uint16_t>(range.low - 1)});
    next = range.high + 1U;
  }
  if (next <= highest_value(feature)) others.push_back({static_cast<uint16_t>(next), highest_value(feature)});
  return others;
}

size_t count_values(const ValueRanges& ranges) {
  size_t count = 0;
  for (const ValueRange& range : ranges) count += range.high - range.low + 1;
  return count;
}

Bytes Signature::match(std::span<const Prefix> destinations) const {
  const bool ipv6 = !is_ipv4(destinations.front().first);
  Bytes terms;
  for (const Prefix& destination : destinations) append_term(terms, destination.term());
  append_protocol(terms, *this, ipv6);
  append_condition(terms, Field::IpTos, kTos, allowed[kTos]);
  append_condition(terms, Field::IpTtl, kTtl, allowed[kTtl]);
  append_ip_flags(terms, *this, ipv6);
  append_condition(terms, Field::SrcPort, kSrcPort, allowed[kSrcPort]);
  append_condition(terms, Field::DstPort, kDstPort, allowed[kDstPort]);
  append_tcp_flags(terms, *this);
  append_condition(terms, Field::IcmpType, kIcmpType, allowed[kIcmpType]);
  append_condition(terms, Field::IpLen, kLength, allowed[kLength]);
  return terms;
}

}  // namespace weir::detect
