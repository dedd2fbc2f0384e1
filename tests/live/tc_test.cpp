// Imported u32 and bpf scripts against the kernel's own filters.
#include "tests/live/rig/tc_oracle.h"

namespace weir::test {
namespace {

// Seeded `tc -batch` files of linked and hashed u32 tables.
class ScriptWriter {
 public:
  explicit ScriptWriter(unsigned seed) : random_(seed) {}

  std::string write() {
    for (unsigned table = 1; table <= kTables; ++table) {
      divisors_[table] = pick({1, 2, 4, 256});
      line(fmt::format("prio 1 protocol ip handle {}: u32 divisor {}", table, divisors_[table]));
    }
    for (unsigned order = 1; order <= 70; ++order) {
      const unsigned table = below(2) == 0 ? 0 : 1 + below(kTables);
      std::string filter = table != 0
                               ? "prio 1 protocol ip u32" + place_in(table)
                               : pick({"prio 1 protocol ip", "prio 1 protocol ip", "prio 2 protocol ipv6",
                                       "prio 3 protocol all", "prio 4 protocol 802.1Q", "protocol ip"}) +
                                     std::string(" u32");
      if (below(3) == 0) filter += fmt::format(" order {}", 100 - order);
      const bool links = table < kTables && below(table == 0 ? 2 : 4) == 0;
      filter += selectors(table == 0, links || table != 0 ? 1 : 3);
      if (links) filter += link_to(table + 1 + below(kTables - table));
      if (!links || below(8) == 0)
        filter += fmt::format(" action mirred egress redirect dev out{}", below(kExits - 1));
      line(filter);
    }
    return script_;
  }

 private:
  static constexpr unsigned kTables = 4;

  unsigned below(unsigned limit) { return random_() % limit; }
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }
  void line(const std::string& filter) { script_ += "filter add dev wan parent ffff: " + filter + "\n"; }

  std::string place_in(unsigned table) {
    const unsigned bucket = below(kAddresses) % divisors_[table];
    if (below(2) == 0) return fmt::format(" ht {}:{:x}:", table, bucket);
    return fmt::format(" ht {}: sample u16 {} 0x0ff0 at 2 divisor {}", table, bucket << 4, divisors_[table]);
  }

  // Each kind at most once, so that none contradicts another.
  std::string selectors(bool at_root, unsigned count) {
    std::map<unsigned, std::string> chosen;
    while (chosen.size() < count) {
      const unsigned n = below(kAddresses);
      const std::string kinds[] = {
          fmt::format("ip src 192.0.2.{}/{}", 16 + n, 31 + below(2)),
          fmt::format("ip dst 192.0.2.{}", 32 + n),
          pick({"ip protocol 6 0xff", "ip protocol 17 ff"}),
          fmt::format("ip dport {} 0xffff", 80 + n),
          fmt::format("tcp src {} 0xffff", 1024 + n),
          fmt::format("u8 {} 1 at nexthdr+ {}", n % 2, 51 + 4 * n),
          fmt::format("u16 {} 0x0101 at {}", n % 2, 130 + 2 * n),
          pick({"ip nofrag", "ip df", "ip ihl 5 0x0f", "u32 0 0"}),
          fmt::format("ip6 dport {} 0xffff", 80 + n),
          at_root ? pick({"ether dst 02:00:00:00:00:fe", "ether src 2:0:0:0:0:1", "u16 0x86dd 0xffff at -2"})
                  : "u32 0 0 at 4",
      };
      const unsigned kind = below(std::size(kinds));
      chosen[kind] = kinds[kind];
    }
    std::string out;
    for (const auto& [kind, selector] : chosen) out += " match " + selector;
    return out;
  }

  std::string link_to(unsigned table) {
    return fmt::format(" link {}:{}{}", table,
                       pick({"", " hashkey mask 0x00000003 at 12", " hashkey mask 0x0000000f at 16",
                             " hashkey mask 0x00030000 at 20"}),
                       pick({"", "", " offset at 0 mask 0f00 shift 6",
                             " offset at 0 mask 0f00 shift 6 plus 0 eat", " offset plus 38", " offset eat"}));
  }

  std::mt19937 random_;
  unsigned divisors_[kTables + 1] = {};
  std::string script_;
};

class ImportedTc : public TcOracle {};

TEST_F(ImportedTc, RandomLinkedAndHashedTablesSelectAsTheKernelDoes) {
  std::map<std::string, int> taken;
  for (unsigned seed = 1; seed <= 25 && !HasFailure(); ++seed) {
    for (const auto& [exit, frames] : expect_same_selection(ScriptWriter(seed).write(), {"tc", "-batch"}))
      taken[exit] += frames;
  }
  EXPECT_EQ(taken.size(), kExits);
  for (const auto& [exit, frames] : taken) EXPECT_GT(frames, 300) << exit;
}

TEST_F(ImportedTc, AHashedShellScriptSelectsAsTheKernelDoes) {
  const auto taken = expect_same_selection(R"sh(set -e
DEV=wan
ADD="tc filter add dev $DEV parent ffff: prio 5 protocol ip"
to() { $ADD u32 ht $1 match $2 action mirred egress redirect dev out$3; }
$ADD u32
$ADD handle 2: u32 divisor 256
$ADD handle 3: u32 divisor 1
$ADD u32 ht 800:: match ip src 192.0.2.0/24 \
    hashkey mask 0x000000ff at 12 link 2:
for host in $(seq 17 255); do
  to 2:$(printf %x $host): "ip dst 192.0.2.$((32 + host % 3))" $((host % 2))
done
$ADD u32 ht 2:10: match ip protocol 6 0xff offset at 0 mask 0x0f00 shift 6 plus 0 link 3:
to 3: "tcp dst 81 0xffff" 2
to 3: "tcp dst 82 0xffff" 2
tc filter del dev $DEV parent ffff: prio 5 protocol ip handle 3::801 u32
tc filter add dev $DEV ingress prio 6 protocol ipv6 u32 match ip6 dst 2001:db8::/48 match ip6 protocol 17 0xff action mirred egress redirect dev out3)sh",
                                           {"bash"});
  EXPECT_EQ(taken.size(), kExits);
}

TEST_F(ImportedTc, ClassicBpfSelectsAsTheKernelDoes) {
  // The last byte of the destination is 32, the protocol is TCP, and the frame has an odd source.
  const auto taken = expect_same_selection(R"(
filter add dev wan ingress prio 1 protocol ip bpf bytecode '4,48 0 0 33,21 0 1 32,6 0 0 1,6 0 0 0' action mirred egress redirect dev out0
filter add dev wan ingress prio 1 protocol ip bpf bytecode '4,48 0 0 23,21 0 1 6,6 0 0 65535,6 0 0 0' action mirred egress redirect dev out1
filter add dev wan ingress prio 2 bpf run bytecode "4,48 0 0 11,69 0 1 1,6 0 0 4294967295,6 0 0 0" action mirred egress redirect dev out2
filter add dev wan ingress prio 3 protocol ipv6 bpf da bytecode '1,6 0 0 4294967295'
filter add dev wan ingress prio 4 protocol ipv6 u32 match u32 0 0 action mirred egress redirect dev out3)",
                                           {"tc", "-batch"});
  EXPECT_EQ(taken.size(), kExits);
}

}  // namespace
}  // namespace weir::test
