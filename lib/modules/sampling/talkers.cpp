#include "weir/modules/sampling/talkers.h"

#include <fmt/core.h>
#include <netinet/in.h>

#include <cmath>

#include "weir/base/table.h"
#include "weir/packet/address_text.h"
#include "weir/telemetry/report.h"

namespace weir::control {
namespace {

using TalkerKey = HeavyHitters::Key;

std::string protocol_name(FieldValue protocol) {
  switch (protocol) {
    case IPPROTO_TCP:
      return "tcp";
    case IPPROTO_UDP:
      return "udp";
    case IPPROTO_SCTP:
      return "sctp";
    case IPPROTO_ICMP:
      return "icmp";
    case IPPROTO_ICMPV6:
      return "icmpv6";
    case IPPROTO_GRE:
      return "gre";
    case IPPROTO_ESP:
      return "esp";
    default:
      return std::to_string(static_cast<unsigned>(protocol));
  }
}

std::string talker_address(TalkerKey key) {
  return key.kind != 0 ? print_ipv6(key.value) : print_ipv4(static_cast<uint32_t>(key.value));
}
std::string talker_number(TalkerKey key) { return std::to_string(static_cast<uint32_t>(key.value)); }
std::string talker_port(TalkerKey key) { return protocol_name(key.kind) + '/' + talker_number(key); }
std::string talker_protocol(TalkerKey key) { return protocol_name(key.value); }

struct TalkerList {
  std::string_view name;
  std::string_view heading;
  std::string (*print)(TalkerKey);
};

enum TalkerListIndex { kSources, kDestinations, kProtocols, kSourcePorts, kDestinationPorts, kSizes };
constexpr TalkerList kTalkerLists[] = {{"sources", "SOURCE", talker_address},
                                       {"destinations", "DESTINATION", talker_address},
                                       {"protocols", "PROTOCOL", talker_protocol},
                                       {"source_ports", "SOURCE PORT", talker_port},
                                       {"destination_ports", "DESTINATION PORT", talker_port},
                                       {"sizes", "SIZE", talker_number}};

// An IPv6 address's words alternate with those of the other address.
TalkerKey address_key(const Burst& burst, KeyWord first) {
  if ((burst.key.word[kWordTag][0] & tag::kIpv6) == 0) return {burst.key.word[first][0]};
  FieldValue address = 0;
  for (unsigned part = 0; part < 4; ++part) address = address << 32 | burst.key.word[first + 2 * part][0];
  return {address, 1};
}

// Such as 12.3M.
std::string in_thousands(double amount) {
  size_t steps = 0;
  for (; amount >= 999.95 && steps < 4; ++steps) amount /= 1000;
  return fmt::format("{:.1f}{}", amount, std::string_view("kMGT").substr(steps == 0 ? 4 : steps - 1, 1));
}

}  // namespace

Talkers::Talkers(HeavyHitters::Weight weight) : weight_(weight) {
  while (lists_.size() < std::size(kTalkerLists)) lists_.emplace_back(weight);
}

void Talkers::take(const Sample& sample) {
  const Traffic traffic{sample.weight, uint64_t{sample.weight} * sample.received_length};
  ++samples_;
  total_ += traffic;
  lists_[kSizes].add({sample.received_length}, traffic);

  Burst& burst = *burst_;
  burst.size = 1;
  burst.set_frame(0, const_cast<uint8_t*>(sample.frame.data()), sample.frame.size(), sample.wire_length);
  // A frame whose transport header is bad still has addresses, and a flood may consist of such frames.
  Malformed cause = Malformed::No;
  parse_burst(burst, 1, 0, &cause);
  const uint32_t tags = burst.key.word[kWordTag][0];
  if ((tags & tag::kIp) == 0) return;
  const uint32_t protocol = tags & tag::kProtocol;
  lists_[kSources].add(address_key(burst, kWordSrc0), traffic);
  lists_[kDestinations].add(address_key(burst, kWordDst0), traffic);
  if (cause != Malformed::ShortExtension && cause != Malformed::TooManyExtensions)
    lists_[kProtocols].add({protocol}, traffic);
  if ((tags & tag::kPorts) == 0) return;
  lists_[kSourcePorts].add({burst.key.word[kWordPorts][0] >> 16, protocol}, traffic);
  lists_[kDestinationPorts].add({burst.key.word[kWordPorts][0] & 0xffff, protocol}, traffic);
}

Traffic Talkers::with_losses(Traffic traffic, TapLosses lost) const {
  if (lost.packets == 0 || total_.packets == 0) return traffic;
  const double factor = 1 + static_cast<double>(lost.packets) / static_cast<double>(total_.packets);
  const auto scaled = [&](uint64_t count) {
    return static_cast<uint64_t>(std::round(static_cast<double>(count) * factor));
  };
  return {scaled(traffic.packets), scaled(traffic.bytes)};
}

double Talkers::seconds() const {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - started_).count();
}

std::string Talkers::text(size_t rows, TapLosses lost) const {
  const double time = seconds();
  if (samples_ == 0) return fmt::format("no packets in {:.1f} s\n", time);
  const auto packet_rate = [&](Traffic traffic) {
    return in_thousands(static_cast<double>(with_losses(traffic, lost).packets) / time);
  };
  const auto bit_rate = [&](Traffic traffic) {
    return in_thousands(static_cast<double>(with_losses(traffic, lost).bytes) * 8 / time);
  };
  const std::string out = fmt::format("{} packets/s and {} bits/s, from {} samples in {:.1f} s\n",
                                      packet_rate(total_), bit_rate(total_), samples_, time);
  Table table({}, 1);
  for (size_t list = 0; list < lists_.size(); ++list) {
    if (lists_[list].size() == 0 && lists_[list].error() == 0) continue;
    if (list != 0) table.add({});
    table.add({std::string(kTalkerLists[list].heading), "PACKETS/S", "BITS/S", "SHARE"});
    for (const auto& [key, traffic] : lists_[list].heaviest(rows)) {
      const double share = static_cast<double>(traffic.*weight_) / static_cast<double>(total_.*weight_);
      table.add({kTalkerLists[list].print(key), packet_rate(traffic), bit_rate(traffic),
                 fmt::format("{:.1f}%", 100 * share)});
    }
  }
  return out + table.text();
}

std::string Talkers::json(size_t rows, TapLosses lost) const {
  const double time = seconds();
  const auto add_figures = [&](Report& into, Traffic seen) {
    const Traffic traffic = with_losses(seen, lost);
    into.add_traffic(traffic);
    into.add("pps", Decimal{static_cast<double>(traffic.packets) / time, 1});
    into.add("bps", Decimal{static_cast<double>(traffic.bytes) * 8 / time, 1});
  };
  Report out;
  out.add("seconds", Decimal{time, 3});
  out.add("samples", samples_);
  out.add("lost", lost.samples);
  add_figures(out, total_);
  for (size_t list = 0; list < lists_.size(); ++list) {
    Report& items = out.list(kTalkerLists[list].name);
    for (const auto& [key, traffic] : lists_[list].heaviest(rows)) {
      Report& item = items.object();
      item.add("value", kTalkerLists[list].print(key));
      add_figures(item, traffic);
    }
  }
  return out.json();
}

}  // namespace weir::control
