#include "tests/guest/cards.h"

#include <fmt/core.h>

#include <fstream>

namespace weir::test {

void Cards::lend(const std::string& mac, const Namespace& to, const std::string& name) {
  for (const auto& folder : std::filesystem::directory_iterator("/sys/class/net")) {
    if (!folder.is_directory() || read_file(folder.path() / "address") != mac + "\n") continue;
    lent_.push_back({&to, name, folder.path().filename(), mac});
    const Outcome moved =
        run({"ip", "link", "set", lent_.back().home_name, "netns", to.path(), "name", name});
    if (moved.status != 0) throw Error(moved.err);
    return;
  }
  throw Error("this guest has no card " + mac);
}

void Cards::cable(const std::string& iface, const Host& to, const std::string& peer) {
  const std::string mac = fmt::format("02:00:00:{:02x}:{:02x}", GetParam().number, lent_.size() / 2);
  lend(mac + ":01", middle->space, iface);
  lend(mac + ":02", to.space, peer);
  if (GetParam().number == kIgb.number) middle->space.run("ethtool -N " + iface + " rx-flow-hash udp4 sdfn");
  // A card drops the tagged frames of VLANs that it has not heard of.
  to.space.run("ip link set " + peer + " promisc on");
}

void Cards::TearDown() {
  Lab::TearDown();
  daemon.reset();
  for (const Lent& card : lent_) {
    card.space->run(fmt::format("ip link set {} down nomaster", card.name));
    card.space->run(fmt::format("ip link set {} address {} mtu 1500 name {} netns 1", card.name, card.mac,
                                card.home_name));
  }
}

void Cards::set_cable(unsigned cable, bool plugged) {
  // The port may have echoed the monitor's prompt back to it at boot, so this starts a new line.
  std::ofstream("/dev/ttyS1") << fmt::format("\nset_link card{}{} {}\n", GetParam().number, cable,
                                             plugged ? "on" : "off");
}

// igb resets its link when an XDP program comes.
void Cards::wait_for_links(unsigned ports) {
  for (unsigned port = 0; port < ports; ++port) {
    ASSERT_TRUE(eventually([&] { return daemon->status().flag(fmt::format("/ports/{}/link_up", port)); }))
        << daemon->process().err();
  }
}

}  // namespace weir::test
