// The fixture of the live tests: three hosts, with weir on the middle one. Each veth has two queues.
//
//   left [eth0 192.0.2.1] --- [wan 192.0.2.254] middle [lan] --- [eth0 192.0.2.2] right
#pragma once

#include <gmock/gmock.h>

#include <memory>

#include "tests/live/rig/daemon.h"
#include "tests/support/frames.h"

namespace weir::test {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

struct Host {
  Namespace space;
  std::string address;
  uint64_t mac = 0;
  UniqueFd sink;  // UDP port kSinkPort, so that test datagrams draw no ICMP errors
};

inline constexpr uint16_t kSinkPort = 9000;

// The start of a rule file for both interfaces, and stages that carry everything across.
inline const std::string kBothPorts =
    "version: 1\nports: [{name: wan, iface: wan}, {name: lan, iface: lan}]\n";
inline const std::string kBridge = R"(
stages:
  - name: edge
    type: flower
    rules:
      - {name: inward, match: {in_port: wan}, verdict: {forward: lan}}
      - {name: outward, match: {in_port: lan}, verdict: {forward: wan}}
)";

// A file of config/, with the first of each such text replaced.
std::string shipped_file(const std::string& name,
                         const std::vector<std::pair<std::string, std::string>>& changes);

class Lab : public testing::Test {
 protected:
  void SetUp() override;
  void TearDown() override;  // stops a daemon that still runs, and expects a clean exit

  // The steps of SetUp.
  void make_hosts();
  virtual void cable(const std::string& iface, const Host& to, const std::string& peer);  // from `middle`
  static void give_address(Host& host, const std::string& iface);

  Daemon& start(const std::string& rules, const DaemonOptions& options = {});
  // Runs weir where it is expected not to start, and checks that it changed nothing.
  Outcome refusal(const std::string& rules, const DaemonOptions& options = {});
  static void expect_clean_exit(const Outcome& outcome);

  // A datagram from `left` to a host's sink. Rules tell datagrams apart by their source port.
  Bytes datagram(const Host& to, uint16_t src_port, ByteView payload = "weir",
                 std::vector<uint16_t> vlans = {}) const;

  // Waits until the daemon has given this many packets a verdict, beside those of `host`, and returns its
  // counters.
  Json stats_after(uint64_t packets);

  bool ping(const Host& from, const std::string& address);
  // Sends that many random bytes over TCP, and expects the same to arrive.
  void expect_transfer(const Host& from, const Host& to, uint16_t port, size_t size);
  // The same in two steps.
  struct Connection {
    UniqueFd sender, receiver;
  };
  static Connection connect_hosts(const Host& from, const Host& to, uint16_t port);
  static void expect_to_carry(const Connection& connection, size_t size);

  // Attaches a program that passes everything, for as long as the result is kept.
  UniqueFd attach_other_program(const std::string& iface);

  std::string link_details(const std::string& iface) { return middle->space.run("ip -d link show " + iface); }
  unsigned xdp_program_id(const std::string& iface);  // 0 if there is none
  std::string settings();                             // all that weir may change on the middle host

  std::unique_ptr<Host> left, middle, right;
  std::unique_ptr<Daemon> daemon;
};

}  // namespace weir::test
