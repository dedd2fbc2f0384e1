// What a rule file says of load balancing.
#pragma once

#include <array>
#include <chrono>
#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace weir::balance {

inline constexpr size_t kMaxServices = 4096;
inline constexpr size_t kMaxBackends = 4096;                  // of one service
inline constexpr size_t kMaxBackendsInAll = size_t{1} << 17;  // of all services together
inline constexpr size_t kMaxSlotsInAll = size_t{1} << 29;
inline constexpr uint32_t kMaxWeight = 65535;
inline constexpr std::chrono::seconds kLongestFlowTimeout = std::chrono::hours(8);

struct Address {
  bool ipv6 = false;
  std::array<uint32_t, 4> words{};  // in host byte order; IPv4 has only the first

  static std::optional<Address> parse(std::string_view text);
  static Address from_wire(const void* bytes, bool is_ipv6);
  std::string text() const;
  std::string wire() const;  // 4 or 16 bytes
  auto operator<=>(const Address&) const = default;
};

// Both throw InputError, with no place.
Address require_unicast_address(std::string_view text);
uint64_t require_unicast_mac(std::string_view text);

struct BackendSpec {
  Address address;
  uint32_t weight = 1;
  std::optional<uint64_t> mac;  // where its frames go, whatever the service's next hop
  bool drain = false;
  bool local = false;  // it is this host, whatever the host's addresses say
  bool operator==(const BackendSpec&) const = default;
};

enum class CheckType : uint8_t { Tcp, Http, Https };
inline constexpr std::string_view kCheckTypeNames[] = {"tcp", "http", "https"};

struct HealthSpec {
  CheckType type = CheckType::Tcp;
  uint16_t port = 0;
  std::string path = "/";
  std::string host;  // the Host header, and the name in the certificate; empty for the backend's address
  std::string ca;    // an absolute file name; empty for the system's authorities
  bool verify = true;
  uint16_t lowest_status = 200;
  uint16_t highest_status = 399;
  uint32_t interval_ms = 2000;
  uint32_t timeout_ms = 1000;
  uint32_t rise = 2;
  uint32_t fall = 3;
  auto operator<=>(const HealthSpec&) const = default;
};

enum class Encap : uint8_t { Ipip, Gue, Mac };
inline constexpr std::string_view kEncapNames[] = {"ipip", "gue", "mac"};

struct NextHop {
  enum class Kind : uint8_t {
    Sender,     // the MAC address that the packet came from
    Route,      // as the kernel would reach each backend
    Neighbour,  // `address`
    Fixed       // `mac`
  };
  Kind kind = Kind::Sender;
  Address address;
  uint64_t mac = 0;
  bool operator==(const NextHop&) const = default;
};

struct ServiceSpec {
  std::string name;
  Encap encap = Encap::Ipip;
  std::vector<Address> sources;               // of the outer header: at most one of each family
  std::array<uint8_t, 2> source_host_bits{};  // for IPv4 and IPv6: not zero if that source is a prefix
  uint16_t gue_port = 6080;
  uint16_t mtu = 0;  // zero for the port's
  NextHop next_hop;
  std::vector<BackendSpec> backends;  // in the order of their addresses
  uint32_t table_size = 65537;        // a prime
  bool hash_ports = true;
  bool drop_fragments = false;
  bool pass_without_backend = false;
  uint32_t icmp_rate = 1000;
  std::chrono::seconds tcp_timeout{600};
  std::chrono::seconds udp_timeout{30};
  std::optional<HealthSpec> health;
  std::vector<Address> announce;
  bool operator==(const ServiceSpec&) const = default;

  const Address* source_for(const Address& backend) const;
  bool can_reach(const Address& backend) const {
    return encap == Encap::Mac || source_for(backend) != nullptr;
  }
  // Throws InputError, with no place, if it cannot.
  void require_fit(const BackendSpec& backend) const;
};

// Where a routing daemon finds the addresses that are fit to announce.
struct SignalSpec {
  std::string iface = "weir-vip";
  uint32_t table = 211;
  std::chrono::milliseconds linger{2000};  // between withdrawing and stopping
  bool operator==(const SignalSpec&) const = default;
};

struct BalancerSettings {
  std::string key;
  uint32_t flows = 1U << 20;  // of each worker
  SignalSpec signal;
  bool operator==(const BalancerSettings&) const = default;
};

struct BalancerSpec {
  BalancerSettings settings;
  std::vector<ServiceSpec> services;  // in the order of their names
  bool operator==(const BalancerSpec&) const = default;
};

}  // namespace weir::balance
