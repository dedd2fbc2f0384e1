#include "tests/live/ovs_switch.h"

#include <fmt/core.h>

#include "tests/support/frames.h"
#include "tests/support/paths.h"
#include "weir/replay/capture.h"

namespace weir::test {
namespace {

std::string frame_in_hex(ByteView frame) {
  std::string digits;
  for (const char byte : frame)
    digits.append({"0123456789abcdef"[byte >> 4 & 15], "0123456789abcdef"[byte & 15]});
  return digits;
}

// Returns how many frames the file holds.
size_t add_departures(const std::string& file, size_t skip, const std::string& port, Departures& departures) {
  CaptureReader reader(file);
  size_t count = 0;
  for (CapturedFrame frame; reader.next(frame);) {
    if (++count > skip) departures[port].insert(frame_in_hex(frame.bytes));
  }
  return count;
}

std::string output_or_throw(const std::vector<std::string>& command, std::string_view input = {}) {
  const Outcome outcome = run(command, input);
  if (outcome.status != 0) throw Error("a command failed: " + outcome.err);
  return outcome.out;
}

}  // namespace

OvsSwitch::OvsSwitch() {
  run("ovsdb-tool create");
  database_.emplace(space_, in_home("ovsdb-server --remote=punix:db.sock"));
  if (!eventually([&] { return std::filesystem::exists(home_.path("db.sock")); }))
    throw Error(database_->err());
  run("ovs-vsctl --retry --timeout=20 --no-wait init -- set Open_vSwitch . other_config:vlan-limit=2");
  daemon_.emplace(space_,
                  in_home("ovs-vswitchd --enable-dummy --disable-system --disable-system-route --pidfile"));
  std::string command =
      "ovs-vsctl --timeout=20 add-br br0 -- set bridge br0 datapath_type=dummy fail_mode=secure -- set "
      "interface br0 "
      "options:tx_pcap=" +
      home_.path("br0.pcap");
  frames_reported_["br0"];
  for (unsigned number = 1; number <= 4; ++number)
    command += add_port("br0", fmt::format("p{}", number), number);
  run(command);
  run("ovs-ofctl mod-port br0 br0 up");
  // Its wildcarded cache can take a frame with two tags for one with a single tag.
  run("ovs-appctl upcall/disable-megaflows");
}

std::vector<std::string> OvsSwitch::in_home(const std::string& command) const {
  std::vector<std::string> words = split_words(command);
  for (const char* name : {"OVS_RUNDIR=", "OVS_DBDIR=", "OVS_LOGDIR=", "OVS_SYSCONFDIR="})
    words.insert(words.begin(), name + home_.path(""));
  words.insert(words.begin(), "env");
  return words;
}

std::string OvsSwitch::run(const std::string& command, std::string_view input) const {
  return output_or_throw(in_home(command), input);
}

std::string OvsSwitch::add_port(const std::string& bridge, const std::string& port, unsigned number) {
  bridges_.insert(bridge);
  frames_reported_[port];
  return fmt::format(
      " -- add-port {0} {1} -- set interface {1} type=dummy ofport_request={2} options:tx_pcap={3}", bridge,
      port, number, home_.path(port + ".pcap"));
}

// One thread takes a frame, sends it on, and answers this.
uint64_t OvsSwitch::received() const {
  uint64_t sum = 0;
  for (const std::string& bridge : bridges_) {
    const std::string text = run("ovs-ofctl --names dump-ports " + bridge);
    for (const auto& [port, frames] : frames_reported_) {
      const size_t at = text.find(port + ": rx pkts=");
      if (at != std::string::npos) sum += std::stoull(text.substr(text.find('=', at) + 1));
    }
  }
  return sum;
}

Departures OvsSwitch::carry(const Arrivals& arrivals) {
  run("ovs-appctl revalidator/purge");
  uint64_t expected = received();
  constexpr size_t kDummyQueue = 100;
  for (size_t start = 0, sent = 1; sent != 0; start += kDummyQueue) {
    sent = 0;
    for (const auto& [port, frames] : arrivals) {
      std::string list;
      for (size_t i = start; i < std::min(frames.size(), start + kDummyQueue); ++i, ++sent)
        list.append(" ").append(frame_in_hex(frames[i]));
      if (!list.empty()) run(fmt::format("ovs-appctl netdev-dummy/receive {}{}", port, list));
    }
    expected += sent;
    if (sent != 0 && !eventually([&] { return received() >= expected; }))
      throw Error("Open vSwitch did not take the frames");
  }
  Departures departures;
  for (auto& [port, reported] : frames_reported_)
    reported = add_departures(home_.path(port + ".pcap"), reported, port, departures);
  return departures;
}

Departures replay_through(const std::string& rule_file, const Arrivals& arrivals) {
  Departures departures;
  for (const auto& [port, frames] : arrivals) {
    const ScratchDirectory files;
    output_or_throw({build_path("bin/weir"), "replay", files.write("rules.yaml", rule_file),
                     files.write("in.pcap", pcap_file(frames)), "--in-port", port, "--out",
                     files.path("out")});
    for (const auto& file : std::filesystem::directory_iterator(files.path("out"))) {
      const std::string name = file.path().stem();
      if (name != "drop")
        add_departures(file.path(), 0,
                       name == "tx"     ? port
                       : name == "pass" ? "br0"
                                        : name.substr(8),
                       departures);
    }
  }
  return departures;
}

}  // namespace weir::test
