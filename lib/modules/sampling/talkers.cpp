#include "weir/modules/sampling/talkers.h"

#include <fmt/core.h>
#include <netinet/in.h>

#include <cmath>

#include "weir/base/table.h"
#include "weir/packet/address_text.h"
#include "weir/packet/value_names.h"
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

unsigned talker_prefix_length(TalkerKey key) { return key.kind != 0 ? 48 : 24; }
std::string talker_prefix(TalkerKey key) {
  return fmt::format("{}/{}", talker_address(key), talker_prefix_length(key));
}
TalkerKey prefix_key(TalkerKey address) {
  return {address.value & prefix_mask(talker_prefix_length(address), address.kind != 0 ? 128 : 32),
          address.kind};
}

// As a rule would have them, such as syn+ack.
std::string talker_flags(TalkerKey key) {
  const auto flags = static_cast<uint32_t>(key.value);
  if (flags > 0xff) return fmt::format("{:#x}", flags);
  std::string names;
  for (const NamedValue& flag : value_names(field_info(Field::TcpFlags).syntax)) {
    if ((flags & flag.value) != 0) names.append(names.empty() ? "" : "+").append(flag.name);
  }
  return names.empty() ? "none" : names;
}

constexpr size_t kManySources = 100;

struct TalkerList {
  std::string_view name;
  std::string_view heading;
  std::string (*print)(TalkerKey);
};

enum TalkerListIndex {
  kSources,
  kSourcePrefixes,
  kDestinations,
  kDestinationPrefixes,
  kProtocols,
  kSourcePorts,
  kDestinationPorts,
  kTcpFlags,
  kTtls,
  kSizes
};
constexpr TalkerList kTalkerLists[] = {{"sources", "SOURCE", talker_address},
                                       {"source_prefixes", "SOURCE PREFIX", talker_prefix},
                                       {"destinations", "DESTINATION", talker_address},
                                       {"destination_prefixes", "DESTINATION PREFIX", talker_prefix},
                                       {"protocols", "PROTOCOL", talker_protocol},
                                       {"source_ports", "SOURCE PORT", talker_port},
                                       {"destination_ports", "DESTINATION PORT", talker_port},
                                       {"tcp_flags", "TCP FLAGS", talker_flags},
                                       {"ttls", "TTL", talker_number},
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
  parse_burst(burst, 1, 1U << kWordIp | 1U << kWordTransport, &cause);
  const uint32_t tags = burst.key.word[kWordTag][0];
  if ((tags & tag::kIp) == 0) return;
  const uint32_t protocol = tags & tag::kProtocol;
  const TalkerKey source = address_key(burst, kWordSrc0);
  const TalkerKey destination = address_key(burst, kWordDst0);
  with_source_ += traffic;
  lists_[kSources].add(source, traffic);
  lists_[kSourcePrefixes].add(prefix_key(source), traffic);
  lists_[kDestinations].add(destination, traffic);
  lists_[kDestinationPrefixes].add(prefix_key(destination), traffic);
  lists_[kTtls].add({burst.key.word[kWordIp][0] & 0xff}, traffic);
  if ((tags & tag::kTcp) != 0) lists_[kTcpFlags].add({burst.key.word[kWordTransport][0] & 0xfff}, traffic);
  if (cause != Malformed::ShortExtension && cause != Malformed::TooManyExtensions)
    lists_[kProtocols].add({protocol}, traffic);
  if ((tags & tag::kPorts) == 0) return;
  lists_[kSourcePorts].add({burst.key.word[kWordPorts][0] >> 16, protocol}, traffic);
  lists_[kDestinationPorts].add({burst.key.word[kWordPorts][0] & 0xffff, protocol}, traffic);
}

double Talkers::share_of_heaviest_sources(size_t count) const {
  Traffic sum;
  for (const auto& [key, traffic] : lists_[kSources].heaviest(count)) sum += traffic;
  return static_cast<double>(sum.*weight_) /
         static_cast<double>(std::max<uint64_t>(with_source_.*weight_, 1));
}

// In a flood with forged sources the heaviest one is a real client, which may well have a tenth of the whole.
bool Talkers::a_source_stands_out() const {
  const double heaviest = share_of_heaviest_sources(1);
  return heaviest >= 0.25 || (heaviest >= 0.05 && share_of_heaviest_sources(kManySources) >= 0.5);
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
  std::string out = fmt::format("{} packets/s and {} bits/s, from {} samples in {:.1f} s\n",
                                packet_rate(total_), bit_rate(total_), samples_, time);
  if (with_source_.packets != 0 && !a_source_stands_out()) {
    out += fmt::format(
        "no source stands out: the heaviest has {:.1f}%, and the {} heaviest {:.1f}%; those below may be "
        "real clients\n",
        100 * share_of_heaviest_sources(1), kManySources, 100 * share_of_heaviest_sources(kManySources));
  }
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
  out.add("source_stands_out", a_source_stands_out());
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
