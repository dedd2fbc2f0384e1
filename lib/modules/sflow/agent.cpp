#include "weir/modules/sflow/agent.h"

#include "weir/base/keyed_hash.h"
#include "weir/base/text.h"
#include "weir/netdev/link.h"

namespace weir::sflow {
namespace {

// Plus its place in `ports`, for a port that has no index of the kernel's.
constexpr uint32_t kFirstDeviceIndex = 1'000'000;

uint64_t speed_of(const Link& link) {
  const std::optional<std::filesystem::path> folder = sysfs_folder(link);
  return folder ? parse_number(read_first_line(*folder / "speed")).value_or(0) * 1'000'000 : 0;
}

uint32_t discard_reason(const StreamSample& sample) {
  if (sample.verdict == Verdict::Aborted || sample.malformed != Malformed::No) return kUnknownReason;
  switch (sample.cause) {
    case DropCause::None:
      return kAcl;
    case DropCause::Policed:
      return kRateLimited;
    case DropCause::TtlExpired:
      return kTtlExceeded;
    case DropCause::TooBig:
      return kTooBig;
    case DropCause::ConntrackFull:
      return kNoBufferSpace;
    default:
      return kUnknownReason;
  }
}

bool is_sent(Verdict verdict) { return verdict == Verdict::Tx || verdict == Verdict::Forward; }

}  // namespace

Agent::Agent(SampleStream& stream, const Endpoint& collector, const Settings& settings, size_t ports)
    : stream_(stream),
      one_in_(settings.one_in),
      random_(make_secret<uint64_t>()),
      sources_(ports),
      sender_(collector, settings.agent),
      subscription_(stream.subscribe(*this, settings.one_in)) {
  for (size_t port = 0; port < ports; ++port)
    sources_[port] = {.if_index = static_cast<uint32_t>(kFirstDeviceIndex + port),
                      .next_pick = random_.bits() % one_in_};
}

Agent::~Agent() {
  try {
    sender_.flush();
  } catch (const std::exception&) {
    return;  // out of memory
  }
}

void Agent::poll(const PortsReport& report) {
  for (size_t index = 0; index < std::min(sources_.size(), report.ports.size()); ++index) {
    const PortReport& port = report.ports[index];
    Source& source = sources_[index];
    const std::optional<Link> link = port.iface.empty() ? std::nullopt : read_link(port.iface);
    // An interface that was made anew is another source, and starts its sequences again.
    if (link && link->index != source.if_index && link->index <= kMostIfIndex)
      source = {.if_index = link->index, .next_pick = random_.bits() % one_in_};

    const Losses& lost = port.losses;
    CounterSample sample{.sequence = ++source.counter_sequence,
                         .if_index = source.if_index,
                         .bits_per_second = link ? speed_of(*link) : 0,
                         .enabled = link ? link->up : !port.gone,
                         .link_up = port.link_up,
                         .promiscuous = link && link->promiscuous,
                         .in = source.received_in_kernel,
                         .in_discards = lost.nic + lost.ring_full + lost.no_buffer + lost.pass_failed,
                         .out = source.sent_in_kernel,
                         .out_discards = lost.tx_full + lost.tx_too_big + lost.tx_dropped};
    for (const Traffic& part : {port.rx, port.host, port.unfiltered, port.held_passed, port.held_dropped})
      sample.in += part;
    sample.out += port.tx;
    sender_.add(sample);
  }
  sender_.flush();
}

void Agent::take(const StreamSample& sample) {
  Source& source = sources_.at(sample.in_port);
  if (sample.in_kernel) {
    source.received_in_kernel += sample.traffic();
    if (is_sent(sample.verdict)) sources_.at(sample.out_port).sent_in_kernel += sample.traffic();
  }
  // Collectors scale by the rate alone, so it must say what the sample stands for.
  if (sample.weight > one_in_) {
    source.beside_blocks += sample.weight;
    return send_flow(source, sample, sample.weight, source.packets + source.beside_blocks);
  }
  source.packets += sample.weight;
  while (source.next_pick < source.packets) {
    const uint64_t pick = source.next_pick;
    source.next_pick = pick - pick % one_in_ + one_in_ + random_.bits() % one_in_;
    send_flow(source, sample, one_in_, pick + 1 + source.beside_blocks);
  }
}

void Agent::send_flow(Source& source, const StreamSample& sample, uint32_t rate, uint64_t pool) {
  // Not for each sample, since asking reads a cache line of every worker's.
  if (flow_samples_++ % 64 == 0) lost_ = static_cast<uint32_t>(stream_.lost() - lost_before_);
  sender_.add(FlowSample{.sequence = ++source.flow_sequence,
                         .if_index = source.if_index,
                         .sampling_rate = rate,
                         .pool = static_cast<uint32_t>(pool),
                         .drops = lost_,
                         .output = output_of(sample),
                         .wire_length = sample.wire_length,
                         .header = sample.frame});
}

uint32_t Agent::output_of(const StreamSample& sample) const {
  if (is_sent(sample.verdict)) return sources_.at(sample.out_port).if_index;
  return sample.verdict == Verdict::Pass ? kToThisDevice : kDiscarded + discard_reason(sample);
}

}  // namespace weir::sflow
