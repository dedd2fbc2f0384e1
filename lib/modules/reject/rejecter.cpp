#include "weir/modules/reject/rejecter.h"

#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>
#include <netinet/tcp.h>

#include "weir/packet/header_editor.h"

namespace weir::reject {
namespace {

// Turns the packet into its answer, if it gets one.
Answer turn_into_answer(Burst& burst, unsigned i) {
  const HeaderEditor packet(burst, i);
  if (packet.has(tag::kTcp)) {
    if ((packet.transport()[13] & TH_RST) != 0) return Answer::None;
    answer_with_reset(burst, i);
    return Answer::TcpReset;
  }
  const bool is_udp = packet.protocol() == IPPROTO_UDP;
  IcmpError error{ICMP_DEST_UNREACH, ICMP_PKT_FILTERED};
  if (packet.is_ipv6()) error = {ICMP6_DST_UNREACH, ICMP6_DST_UNREACH_ADMIN};
  if (is_udp) error.code = packet.is_ipv6() ? ICMP6_DST_UNREACH_NOPORT : ICMP_PORT_UNREACH;
  answer_with_icmp(burst, i, error);
  return is_udp ? Answer::PortUnreachable : Answer::Prohibited;
}

// The checksums of a packet with a source route cannot be told from its header.
bool has_source_route(const HeaderEditor& packet, HeaderOffsets offsets) {
  return offsets.transport != HeaderOffsets::kAbsent &&
         is_source_routed(packet.network(), offsets.transport - offsets.network);
}

Answer answer_rejected(Burst& burst, unsigned i, Answers& answers, CopySink* sink) {
  Burst* const restored = answers.is_rewrapped(i) ? nullptr : answers.restore(i);
  if (restored == nullptr || !may_answer(*restored, i) ||
      has_source_route(HeaderEditor(*restored, i), restored->offsets[i]) || has_bad_checksum(burst, i))
    return Answer::None;
  const Answer given = turn_into_answer(*restored, i);
  if (given != Answer::None && sink != nullptr) sink->send_answers(*restored, just_packet(i));
  return given;
}

}  // namespace

void Rejecter::begin(const Settings& settings) noexcept {
  pps_ = settings.pps;
  tried_.reset();
}

void Rejecter::reject(Burst& burst, PacketMask packets, const ActionRun& run) noexcept {
  if (run.trial) {
    for (const unsigned i : Bits(packets)) tried_ = answer_rejected(burst, i, *run.answers, nullptr);
    return;
  }
  const Ticks cost = kTicksPerSecond / pps_;
  const uint64_t now = std::chrono::nanoseconds(std::chrono::steady_clock::now() - made_).count();
  for (const unsigned i : Bits(packets)) {
    // The limit comes first, so that a flood costs no checksums. Only an answer is paid for.
    const Ticks arrival = (burst.nanoseconds != nullptr ? burst.nanoseconds[i] : now) * kTicksPerNanosecond;
    Ticks paid = full_at_;
    const bool within = TokenBucket::pay(paid, arrival, cost, cost * pps_);
    const Answer given = within ? answer_rejected(burst, i, *run.answers, burst.copies) : Answer::Limited;
    if (given < Answer::None) full_at_ = paid;
    counts_[static_cast<size_t>(given)].add(1);
  }
}

}  // namespace weir::reject
