// What the kernel says of an interface in this network namespace. Reading changes nothing and needs no
// privilege.
#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace weir {

using MacAddress = std::array<uint8_t, 6>;

struct Link {
  unsigned index = 0;
  std::string name;
  bool ethernet = false;
  bool up = false;  // by the administrator's wish
  bool carrier = false;
  bool promiscuous = false;  // by the administrator's wish
  unsigned mtu = 0;
  MacAddress address{};
  uint64_t rx_missed = 0;   // the card had no room for them, or found them damaged
  uint64_t rx_dropped = 0;  // what this counts depends on the driver
  uint64_t tx_dropped = 0;
  std::string kind;       // such as "bond" or "veth"; empty for a card
  unsigned master = 0;    // the index of its bond or bridge
  unsigned parent = 0;    // the index of what a VLAN or macvlan lies on, if that is in this namespace
  uint32_t vlan_tag = 0;  // of a VLAN: its EtherType << 16 | its id
  unsigned ipv6_mtu = 0;  // a router's advertisement may have lowered it
  bool no_arp = false;
  uint8_t bond_mode = 0;     // of a bond: one of BOND_MODE_*
  bool standby = false;      // of a bond's member: the bond ignores what arrives on it
  bool member_down = false;  // of a bond's member: the bond takes its link to be down
};

// Both give nothing if there is no such interface.
std::optional<Link> read_link(const std::string& name);
std::optional<Link> read_link(unsigned index);

std::vector<Link> all_links();
std::vector<std::string> link_names();
// The links of a bond or a bridge, by rising index.
std::vector<Link> members_of(unsigned master);

// The link's folder in /sys, unless /sys shows another namespace, where the name may mean another interface.
std::optional<std::filesystem::path> sysfs_folder(const Link& link);

// The first line of a small file; empty if it cannot be read.
std::string read_first_line(const std::filesystem::path& file);

}  // namespace weir
