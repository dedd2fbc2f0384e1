#pragma once

#include <fmt/core.h>

#include "tests/modules/rig/rig.h"
#include "weir/modules/balancer/balancer.h"

namespace weir::test {

inline const std::string kVip = "203.0.113.10";
inline const std::string kVip6 = "2001:db8:c::10";
inline const std::string kIpip = "source: [198.51.100.254, 2001:db8:b::fe], ";
inline const std::string kThree = "backends: [198.51.100.1, 198.51.100.2, 198.51.100.3]";
inline constexpr uint16_t kFin = 0x11, kSyn = 0x02, kAck = 0x10;

// The rest of a rule file in which every packet goes to the service `web`, which has these keys.
inline std::string balancing(const std::string& keys, const std::string& settings = "flows: 4096") {
  return fmt::format("balancer: {{{}}}\nservices: {{web: {{{}{}}}}}\n", settings, keys,
                     keys.find("table_size") == std::string::npos ? ", table_size: 1021" : "") +
         "stages: [{name: s, rules: [{name: r, actions: [{balance: web}], verdict: tx}]}]\n";
}

inline balance::Address backend_address(unsigned last) { return {.words = {0xc6336400 + last}}; }

inline Bytes from_client(uint16_t port, uint16_t flags = kAck) {
  return ethernet(ipv4(tcp(port, 443, flags), {.dst = kVip}));
}

// A policy with two workers, on a clock of its own.
struct Balancing : InForce {
  explicit Balancing(const std::string& body) : InForce(two_ports(body), 2) {}

  // The last byte of the IPv4 backend that the frame is wrapped for, or 0 if it is not sent.
  unsigned send(const Bytes& frame, unsigned worker = 0) {
    feeders[worker].add(frame, now);
    const Burst& burst = feeders[worker].send();
    return burst.verdict[0] == Verdict::Tx ? burst.data[0][33] : 0;
  }
  // The same for each of the client's ports from 1000 on.
  std::vector<unsigned> send_flows(unsigned count, uint16_t flags = kAck, unsigned first = 1000) {
    std::vector<unsigned> backends(count);
    for (unsigned i = 0; i < count; ++i) backends[i] = send(from_client(first + i, flags));
    return backends;
  }
  void reload(const std::string& body) {
    const Config next = two_ports(body);
    ASSERT_TRUE(policy.commit({.layout = &next.layout}).empty());
  }
  balance::ServiceReport report() const { return balancer.report("web").at(0); }

  balance::Balancer& balancer = policy.part<balance::Balancer>();
  Feeder feeders[2] = {Feeder(policy, 0), Feeder(policy, 1)};
  uint64_t now = 0;
};

}  // namespace weir::test
