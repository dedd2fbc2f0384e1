// Seeded, model-labelled traffic to 203.0.113.0/24 and 2001:db8:c::/48, as one direction of a link has it. It
// is only ever written to a capture and replayed in memory.
#pragma once

#include <functional>
#include <random>
#include <set>

#include "tests/modules/rig/rig.h"
#include "weir/telemetry/report.h"

namespace weir::test {

// The last byte of an address of either family.
inline constexpr uint8_t kWebHost = 10;
inline constexpr uint8_t kDnsHost = 53;
inline constexpr uint8_t kIdleHost = 222;

struct Datagram {
  double time = 0;  // in seconds
  bool ipv6 = false;
  uint32_t source = 0;  // the low bits of an address in 198.18.0.0/15 or 2001:db8:f::/96
  uint8_t host = kWebHost;
  uint8_t protocol = 17;
  uint8_t ttl = 57;
  uint8_t tos = 0;
  bool dont_fragment = false;
  bool more_fragments = false;
  uint16_t fragment_offset = 0;
  uint16_t length = 0;  // from the transport header on
  uint16_t src_port = 0;
  uint16_t dst_port = 0;
  uint8_t flags = 0;  // TCP's, or the ICMP type
  uint8_t tcp_header = 20;
  uint32_t sequence = 0;  // UDP has it in its payload, behind two steady bytes
  uint32_t acknowledged = 0;
  int flood = -1;  // its number; -1 for traffic that must be spared
};

class Scenario {
 public:
  // `scale` multiplies all rates, and the threshold of 2,000 packets a second.
  Scenario(uint64_t seed, double scale) : random_(seed), scale_(scale) {}

  unsigned between(unsigned low, unsigned high) { return low + random_() % (uint64_t{high} - low + 1); }
  bool chance(double share) { return uniform() < share; }
  unsigned one_of(std::initializer_list<unsigned> values) {
    return values.begin()[random_() % values.size()];
  }
  uint8_t internet_ttl() { return one_of({64, 64, 64, 128, 128, 255}) - between(4, 26); }

  // At random times, `rate(time)` a second at most `highest`.
  void arrivals(double from, double to, double highest, const std::function<void(double)>& make,
                const std::function<double(double)>& rate = {});

  // About 1,000 packets a second: web, QUIC, DNS, mail, NTP, pings and the hosts' own downloads.
  void add_ordinary(double from, double to);
  void add_web_visit(double time, uint8_t host, bool ipv6, uint16_t port = 443);
  void add_dns_query(double time, bool ipv6);

  // `shape` gets UDP to the web host from a random source and port, with a TTL as of a real one.
  void add_flood(double from, double to, double pps, const std::function<void(Datagram&)>& shape,
                 const std::function<double(double)>& rate = {});
  Datagram& add(const Datagram& datagram) { return datagrams_.emplace_back(datagram); }

  struct Result {
    std::vector<double> dropped;     // by flood, the share of it from 2 s after its start
    double spared = 1;               // of ordinary traffic to the attacked addresses since the first start
    size_t ordinary_lost = 0;        // at any time, to any address
    size_t ordinary_challenged = 0;  // SYNs, which a real client would send again; not among the lost
    std::multiset<uint16_t> lost_by_port;  // the destination port of each lost one
    Report counters;
  };

  // Runs `weir replay` with a detector whose other keys are `keys`.
  Result replay(const std::string& keys = "mitigate: auto",
                const std::string& rest = "stages: [{name: auto}]");

  // What the last replay's detector had learned at its end. The next one starts with it.
  Bytes baseline;

  // For a flood whose start is not its first packet, such as one that ramps up through the threshold.
  void set_start(size_t flood, double time) { starts_.at(flood) = time; }

 private:
  double uniform() { return static_cast<double>(random_() >> 11) * 0x1p-53; }
  Datagram from_client(double time, uint8_t host, bool ipv6);
  void add_download(double time, uint8_t host);

  std::mt19937_64 random_;
  const double scale_;
  double end_ = 0;  // of the capture
  std::vector<Datagram> datagrams_;
  std::vector<double> starts_;
};

// Its headers alone.
Bytes frame_of(const Datagram& datagram);

}  // namespace weir::test
