// Holds imported scripts against the kernel's own filters. Each filter redirects to one of a few veths, so
// the veth on which a frame turns up says what selected it.
#pragma once

#include <fmt/core.h>

#include <map>
#include <random>

#include "tests/import/tc/loaded_policy.h"
#include "tests/live/rig/lab.h"

namespace weir::test {

inline constexpr unsigned kExits = 5;  // the last takes what no filter wants
inline constexpr unsigned kAddresses = 4;

class TcOracle : public Lab {
 protected:
  void SetUp() override {
    Lab::SetUp();
    if (IsSkipped()) return;
    for (const auto& [host, iface, first] :
         {std::tuple(left.get(), "eth0", 16U), std::tuple(middle.get(), "wan", 32U)}) {
      host->space.set_sysctl(fmt::format("net/ipv6/conf/{}/disable_ipv6", iface), "0");
      host->space.run(fmt::format("ip address add 2001:db8::{}/64 dev {} nodad", first / 16, iface));
      for (unsigned n = 0; n < kAddresses; ++n)
        host->space.run(fmt::format("ip address add 192.0.2.{}/24 dev {}", first + n, iface));
    }
    for (unsigned n = 0; n < kExits; ++n) {
      middle->space.run(
          fmt::format("ip link add out{0} type veth peer name in{0} netns {1}", n, right->space.path()));
      right->space.run(fmt::format("ip link set in{} up", n));
      middle->space.run(fmt::format("ip link set out{} up", n));
      exits_.emplace_back(right->space, fmt::format("in{}", n));
    }
    ASSERT_TRUE(eventually(
        [&] { return middle->space.run("ip link show type veth").find("NO-CARRIER") == std::string::npos; }));
  }

  // Long enough that no filter reads past the end, where the kernel gives up the whole priority.
  Bytes random_frame(unsigned number) {
    Bytes payload(600, 0);
    for (char& byte : payload) byte = static_cast<char>(random_() % 2);
    payload += big_endian(number, 4);
    const auto some = [&](unsigned first) { return static_cast<uint16_t>(first + random_() % kAddresses); };
    const Layer transport =
        random_() % 2 == 0 ? tcp(some(1024), some(80), 2, payload) : udp(some(1024), some(80), payload);
    const Ipv4Header header{.src = fmt::format("192.0.2.{}", some(16)),
                            .dst = fmt::format("192.0.2.{}", some(32)),
                            .fragment = std::array<uint16_t, 4>{0, 0, 0x4000, 0x2000}[random_() % 4],
                            .options = Bytes(random_() % 3 == 0 ? 4 * some(1) : 0, 1)};
    Layer packet = random_() % 5 == 0 ? ipv6(transport) : ipv4(transport, header);
    if (varies_framing && random_() % 4 == 0)
      packet = random_() % 2 == 0 ? pppoe(some(1), packet) : mpls(some(100), packet);
    const size_t tags = random_() % 5 == 0 ? 1 + (varies_framing ? random_() % 2 : 0) : 0;
    return ethernet(packet, {.dst = middle->mac,
                             .src = left->mac + random_() % 2,
                             .vlans = std::vector<uint16_t>(tags, 0x6000 | 100)});
  }

  // The frames must also leave alike. Returns how many took each exit.
  std::map<std::string, int> expect_same_selection(std::string script, std::vector<std::string> runner,
                                                   unsigned frames = 400) {
    script += fmt::format(
        "\n{}filter add dev wan ingress prio 65000 u32 match u32 0 0 action mirred egress redirect dev "
        "out{}\n",
        runner[0] == "tc" ? "" : "tc ", kExits - 1);
    const ScratchDirectory files;
    runner.push_back(files.write("script", script));
    middle->space.run("tc qdisc add dev wan ingress");
    const Outcome loading = Process(middle->space, runner).wait();
    EXPECT_EQ(loading.status, 0) << loading.err << script;
    auto policy = LoadedPolicy::from_tc(script);

    const Wire wire(left->space, "eth0");
    std::map<std::string, int> taken;
    for (unsigned number = 0; number < frames && !HasFailure(); ++number) {
      Bytes frame = random_frame(number);
      wire.send(frame);
      const std::string fate = policy.fate_in_place(frame);
      const std::string exit = exit_of(frame);
      EXPECT_EQ(fate, exit) << "frame " << number << " with\n" << script;
      ++taken[exit];
    }
    middle->space.run("tc qdisc del dev wan ingress");
    return taken;
  }

  bool varies_framing = false;  // some frames have PPPoE, a label or two tags

 private:
  std::string exit_of(const Bytes& frame) const {
    std::string found = "nowhere";
    std::ignore = eventually([&] {
      for (unsigned n = 0; n < kExits; ++n) {
        while (const auto arrived = exits_[n].receive({})) {
          if (*arrived == frame) found = fmt::format("out{}", n);
        }
      }
      return found != "nowhere";
    });
    return found;
  }

  std::vector<Wire> exits_;
  std::mt19937 random_{1};
};

}  // namespace weir::test
