#include "tests/modules/detect/traffic.h"

#include <fmt/core.h>

#include <bitset>
#include <cmath>
#include <fstream>

#include "weir/modules/detect/baseline_file.h"
#include "weir/modules/detect/detection.h"
#include "weir/replay/counters.h"
#include "weir/replay/replay.h"

namespace weir::test {
namespace {

uint32_t wire_length_of(const Datagram& datagram) {
  const bool has_fragment_header =
      datagram.ipv6 && (datagram.more_fragments || datagram.fragment_offset != 0);
  return std::max(14 + (datagram.ipv6 ? 40 : 20) + (has_fragment_header ? 8 : 0) + datagram.length, 60);
}

Bytes capture_of(std::span<const Datagram> datagrams) {
  Bytes file;
  const auto words = [&](std::initializer_list<uint32_t> values) {
    file.append(reinterpret_cast<const char*>(values.begin()), 4 * values.size());
  };
  words({0xa1b2c3d4, 0x00040002, 0, 0, 65535, 1});
  for (const Datagram& datagram : datagrams) {
    const Bytes frame = frame_of(datagram);
    const auto microseconds = static_cast<uint32_t>(datagram.time * 1e6);
    words({1'700'000'000 + microseconds / 1'000'000, microseconds % 1'000'000,
           static_cast<uint32_t>(frame.size()), wire_length_of(datagram)});
    file += frame;
  }
  return file;
}

}  // namespace

Bytes frame_of(const Datagram& datagram) {
  uint8_t frame[128] = {2, 0, 0, 0, 0, 2, 2, 0, 0, 0, 0, 1};
  uint8_t* at = frame + 12;
  const auto put = [&](uint32_t value, int size) {
    while (size-- > 0) *at++ = static_cast<uint8_t>(value >> 8 * size);
  };
  if (datagram.ipv6) {
    const bool is_fragment = datagram.more_fragments || datagram.fragment_offset != 0;
    put(0x86dd, 2);
    put(6U << 28 | datagram.tos << 20, 4);
    put(datagram.length + (is_fragment ? 8 : 0), 2);
    put((is_fragment ? 44 : datagram.protocol) << 8 | datagram.ttl, 2);
    for (const uint32_t word :
         {0x20010db8U, 0xf0000U, 0U, datagram.source, 0x20010db8U, 0xc0000U, 0U, uint32_t{datagram.host}})
      put(word, 4);
    if (is_fragment) {
      put(uint32_t{datagram.protocol} << 24 | datagram.fragment_offset << 3 |
              (datagram.more_fragments ? 1 : 0),
          4);
      put(1, 4);
    }
  } else {
    put(0x08004500 | datagram.tos, 4);
    put((20U + datagram.length) << 16, 4);
    put((datagram.dont_fragment ? 0x4000 : 0) | (datagram.more_fragments ? 0x2000 : 0) |
            datagram.fragment_offset,
        2);
    put(uint32_t{datagram.ttl} << 24 | datagram.protocol << 16, 4);
    put(0xc6120000 | (datagram.source & 0x1ffff), 4);
    put(0xcb007100 | datagram.host, 4);
  }
  const uint8_t* const transport = at;
  const bool is_icmp = datagram.protocol == 1 || datagram.protocol == 58;
  put(is_icmp ? uint32_t{datagram.flags} << 24 : uint32_t{datagram.src_port} << 16 | datagram.dst_port, 4);
  put(datagram.protocol == 17 ? uint32_t{datagram.length} << 16 : datagram.sequence, 4);
  if (datagram.protocol == 17) put(0x8000, 2);
  put(datagram.protocol == 17 ? datagram.sequence : datagram.acknowledged, 4);
  put(datagram.tcp_header << 10 | datagram.flags, 2);
  return {reinterpret_cast<const char*>(frame),
          static_cast<size_t>(transport - frame) + std::min<size_t>(datagram.length, datagram.tcp_header)};
}

void Scenario::arrivals(double from, double to, double highest, const std::function<void(double)>& make,
                        const std::function<double(double)>& rate) {
  for (double time = from; (time -= std::log(1 - uniform()) / (highest * scale_)) < to;) {
    if (!rate || chance(rate(time) / highest)) make(time);
  }
}

Datagram Scenario::from_client(double time, uint8_t host, bool ipv6) {
  return {.time = time,
          .ipv6 = ipv6,
          .source = between(1, 0x1fffe),
          .host = host,
          .ttl = internet_ttl(),
          .tos = static_cast<uint8_t>(one_of({0, 0, 0, 0, 0, 0, 0, 2, 0x20, 0x28})),
          .dont_fragment = chance(0.9),
          .src_port = static_cast<uint16_t>(chance(0.8) ? between(32768, 65535) : between(1024, 65535))};
}

void Scenario::add_web_visit(double time, uint8_t host, bool ipv6, uint16_t port) {
  Datagram packet = from_client(time, host, ipv6);
  packet.protocol = 6;
  packet.dst_port = port;
  packet.sequence = between(0, UINT32_MAX);
  const double round_trip = between(8, 150) / 1000.0;
  // Windows sends no timestamps.
  const bool is_windows = packet.ttl > 64 && packet.ttl <= 128;
  const auto send = [&](uint8_t flags, unsigned header, unsigned payload, double pause) {
    packet.flags = flags;
    packet.tcp_header = header;
    packet.length = header + payload;
    add(packet);
    packet.sequence += payload;
    packet.time += pause;
  };
  const unsigned header = is_windows ? 20 : 32;
  send(0x02, is_windows ? 32 : one_of({40, 40, 44}), 0, round_trip);
  packet.acknowledged = between(0, UINT32_MAX);
  send(0x10, header, 0, 0.001);
  for (unsigned requests = between(1, 3); requests > 0; --requests) {
    send(0x18, header, chance(0.3) ? 517 : between(40, 1400), round_trip);
    for (unsigned acks = between(1, 6); acks > 0; --acks) {
      packet.acknowledged += between(500, 2896);
      send(0x10, header, 0, round_trip / 4);
    }
  }
  chance(0.85) ? send(0x11, header, 0, 0) : send(0x04, 20, 0, 0);
}

void Scenario::add_dns_query(double time, bool ipv6) {
  Datagram query = from_client(time, kDnsHost, ipv6);
  query.dst_port = 53;
  query.length = 8 + between(28, 90);
  add(query);
}

void Scenario::add_download(double time, uint8_t host) {
  Datagram packet = from_client(time, host, false);
  packet.protocol = 6;
  packet.dst_port = packet.src_port;
  packet.src_port = one_of({443, 443, 80});
  packet.flags = 0x12;
  packet.length = packet.tcp_header = 40;
  add(packet);
  packet.tcp_header = 32;
  for (unsigned left = between(3, 20); left > 0; --left) {
    packet.time += between(1, 30) / 1000.0;
    packet.flags = left == 1 ? 0x18 : 0x10;
    packet.length = left == 1 ? between(60, 1480) : 1480;
    add(packet);
    packet.sequence += packet.length - 32;
  }
}

void Scenario::add_ordinary(double from, double to) {
  end_ = to;
  const auto any_host = [this] { return static_cast<uint8_t>(chance(0.4) ? kWebHost : between(1, 60)); };
  arrivals(from, to, 36, [&](double time) {
    add_web_visit(time, kWebHost, chance(0.25), one_of({443, 443, 443, 80}));
  });
  arrivals(from, to, 10, [&](double time) {
    add_web_visit(time, between(1, 60), false, one_of({443, 80, 25, 22}));
  });
  arrivals(from, to, 150, [&](double time) { add_dns_query(time, chance(0.2)); });
  arrivals(from, to, 5, [&](double time) { add_download(time, any_host()); });
  arrivals(from, to, 15, [&](double time) {
    Datagram quic = from_client(time, kWebHost, chance(0.25));
    quic.dst_port = 443;
    quic.length = 8 + one_of({1200, 1250, 1252, 1350});
    for (unsigned left = between(4, 16); left > 0; --left) {
      add(quic);
      quic.time += between(2, 80) / 1000.0;
      quic.length = 8 + (chance(0.6) ? between(25, 60) : between(60, 1350));
    }
  });
  arrivals(from, to, 60, [&](double time) {
    Datagram answer = from_client(time, any_host(), chance(0.1));
    answer.dst_port = answer.src_port;
    answer.src_port = chance(0.8) ? 53 : 123;
    answer.length = 8 + (answer.src_port == 123 ? 48 : chance(0.95) ? between(50, 450) : between(450, 1232));
    add(answer);
  });
  arrivals(from, to, 25, [&](double time) {
    Datagram ping = from_client(time, any_host(), chance(0.1));
    ping.protocol = ping.ipv6 ? 58 : 1;
    ping.flags = ping.ipv6 ? 128 : one_of({8, 8, 8, 0, 3, 11});
    ping.length = one_of({40, 64, 64});
    add(ping);
  });
}

void Scenario::add_flood(double from, double to, double pps, const std::function<void(Datagram&)>& shape,
                         const std::function<double(double)>& rate) {
  const auto number = static_cast<int>(starts_.size());
  starts_.push_back(from);
  arrivals(
      from, to, pps,
      [&](double time) {
        Datagram packet = from_client(time, kWebHost, false);
        packet.src_port = between(1024, 65535);
        packet.dst_port = between(1024, 65535);
        packet.sequence = between(0, UINT32_MAX);
        packet.acknowledged = between(0, UINT32_MAX);
        packet.flood = number;
        shape(packet);
        add(packet);
      },
      rate);
}

Scenario::Result Scenario::replay(const std::string& keys, const std::string& rest) {
  std::erase_if(datagrams_, [&](const Datagram& datagram) { return datagram.time > end_; });
  std::stable_sort(datagrams_.begin(), datagrams_.end(),
                   [](const Datagram& one, const Datagram& other) { return one.time < other.time; });
  InForce rules(
      two_ports(fmt::format("detect: [{{name: customers, protect: [203.0.113.0/24, '2001:db8:c::/48'], "
                            "above: {{pps: {:.0f}}}, {}}}]\n{}",
                            2000 * scale_, keys, rest)));
  auto& detection = rules.policy.part<detect::Detection>();
  if (!baseline.empty()) detection.restore(detect::decode_baselines(baseline, {}));
  weir::replay(rules.policy, rules.config, rules.scratch.write("in.pcap", capture_of(datagrams_)),
               {.trace = rules.scratch.path("trace")});
  baseline = detect::encode_baselines(detection.save(), {});

  const auto address_of = [](const Datagram& datagram) { return datagram.host + (datagram.ipv6 ? 256 : 0); };
  std::bitset<512> attacked;
  for (const Datagram& datagram : datagrams_) {
    if (datagram.flood >= 0) attacked.set(address_of(datagram));
  }
  struct Count {
    double all = 0;
    double dropped = 0;
  };
  std::vector<Count> floods(starts_.size());
  Count ordinary;
  Result result{.counters = counter_report(rules.policy, {})};
  std::ifstream trace(rules.scratch.path("trace"));
  std::string line;
  for (const Datagram& datagram : datagrams_) {
    std::getline(trace, line);
    const bool dropped = line.find(R"("verdict":"drop")") != std::string::npos;
    if (datagram.flood < 0 && dropped)
      ++(line.find(R"("answered":true)") != std::string::npos ? result.ordinary_challenged
                                                              : result.ordinary_lost);
    if (datagram.flood < 0 && dropped) result.lost_by_port.insert(datagram.dst_port);
    const bool counts = datagram.flood >= 0 ? datagram.time >= starts_[datagram.flood] + 2
                                            : attacked[address_of(datagram)] && datagram.time >= starts_[0];
    Count& count = datagram.flood >= 0 ? floods[datagram.flood] : ordinary;
    count.all += counts ? 1 : 0;
    count.dropped += counts && dropped ? 1 : 0;
  }
  for (const Count& flood : floods) result.dropped.push_back(flood.all > 0 ? flood.dropped / flood.all : NAN);
  if (ordinary.all > 0) result.spared = 1 - ordinary.dropped / ordinary.all;
  return result;
}

}  // namespace weir::test
