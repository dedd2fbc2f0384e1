// A fleet of load balancers on live traffic.
#include <fcntl.h>
#include <fmt/core.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <sys/ioctl.h>

#include <csignal>
#include <cstring>
#include <random>
#include <set>
#include <thread>

#include "tests/live/rig/lab.h"
#include "tests/live/vip.h"
#include "tests/support/paths.h"

namespace weir::test {
namespace {

// Does the work of the kernel's ipip device, which not every kernel has.
class IpipUnwrapper {
 public:
  explicit IpipUnwrapper(const Namespace& where) {
    where.enter([this] {
      wrapped_ = UniqueFd(socket(AF_INET, SOCK_RAW | SOCK_CLOEXEC, IPPROTO_IPIP));
      device_ = UniqueFd(open("/dev/net/tun", O_RDWR | O_CLOEXEC));
      ifreq about{};
      std::strcpy(about.ifr_name, "ipip");
      about.ifr_flags = IFF_TUN | IFF_NO_PI;
      if (!wrapped_ || ioctl(device_.get(), TUNSETIFF, &about) != 0) throw_errno("cannot make a TUN device");
    });
    where.run("ip link set ipip up");
    where.run("ip address add " + kBalancedVip + " dev ipip");
    for (const char* const iface : {"all", "ipip"})
      where.set_sysctl(fmt::format("net/ipv4/conf/{}/rp_filter", iface), "0");
    thread_ = std::jthread([this](const std::stop_token& stop) {
      for (char packet[2048]; !stop.stop_requested();) {
        if (!is_readable(wrapped_.get(), std::chrono::milliseconds(20))) continue;
        const ssize_t size = recv(wrapped_.get(), packet, sizeof packet, 0);
        EXPECT_EQ(write(device_.get(), packet + 20, size - 20), size - 20);
      }
    });
  }

 private:
  UniqueFd wrapped_, device_;
  std::jthread thread_;
};

// The shipped configurations on two balancers, with a link from the router to each host.
//
//   client 192.0.2.1 --- router --- backends 198.51.100.1 to .3
//                        |    |
//                 10.0.1.1    10.0.2.1
class Fleet : public testing::Test {
 protected:
  struct Backend {
    Namespace space;
    ScratchDirectory files;
    Bytes content;  // its first byte is the backend's index
    IpipUnwrapper unwrapper{space};
    std::optional<Process> server;

    void serve() { server.emplace(space, split_words("busybox httpd -f -p 80 -h " + files.path(""))); }
  };
  struct Machine {
    Namespace space;
    ScratchDirectory files;
    std::optional<Process> bird;
    std::optional<Daemon> weir;

    void route(const std::string& config) {
      bird.emplace(space, split_words(fmt::format("bird -f -c {} -s {}", files.write("bird.conf", config),
                                                  files.path("bird"))));
    }
  };
  struct Hosts {
    Namespace client;
    Machine router, balancers[2];
    Backend backends[3];
  };
  // It stalls once its small receive buffer is full, and needs the balancers to go on.
  struct Download {
    UniqueFd socket;
    Bytes received;
    size_t backend = 0;
  };

  void SetUp() override {
    if (!Namespace::can_be_made() || !is_installed("bird") || !is_installed("busybox"))
      GTEST_SKIP() << "this test needs root, bird2 and busybox";
    hosts = std::make_unique<Hosts>();
    const Namespace& router = hosts->router.space;
    router.set_sysctl("net/ipv4/ip_forward", "1");
    router.set_sysctl("net/ipv4/conf/all/rp_filter", "0");
    router.set_sysctl("net/ipv4/conf/default/rp_filter", "0");
    // By the packet's own addresses and ports. Policy 1 would take the sending socket's random hash.
    router.set_sysctl("net/ipv4/fib_multipath_hash_policy", "3");
    router.set_sysctl("net/ipv4/fib_multipath_hash_fields", "55");
    plug_in(hosts->client, "192.0.2.1", "192.0.2.254");
    for (unsigned i = 0; i < 3; ++i) {
      Backend& backend = hosts->backends[i];
      plug_in(backend.space, fmt::format("198.51.100.{}", i + 1), "198.51.100.100");
      std::mt19937 random(i);
      for (backend.content = Bytes(1, static_cast<char>(i)); backend.content.size() < 200'000;)
        backend.content += std::to_string(random());
      backend.files.write("file", backend.content);
      backend.files.write("healthz", "ok");
      backend.serve();
    }
    for (unsigned i = 1; i <= 2; ++i)
      plug_in(hosts->balancers[i - 1].space, fmt::format("10.0.{}.1", i), fmt::format("10.0.{}.254", i));
    hosts->router.route(R"(router id 192.0.2.254; protocol device {}
      protocol kernel { merge paths on; ipv4 { export all; }; }
      template bgp lb { local as 65000; passive; ipv4 { import all; export none; }; }
      protocol bgp from lb { neighbor 10.0.1.1 as 65001; }
      protocol bgp from lb { neighbor 10.0.2.1 as 65001; })");
    for (unsigned i = 0; i < 2; ++i) {
      start_weir(i);
      hosts->balancers[i].route(shipped_file("bird.conf", {{"10.0.1.1", fmt::format("10.0.{}.1", i + 1)},
                                                           {"10.0.1.254", fmt::format("10.0.{}.254", i + 1)},
                                                           {"log syslog", "log stderr"}}));
    }
  }

  void plug_in(const Namespace& host, const std::string& address, const std::string& gateway) {
    const Namespace& router = hosts->router.space;
    const std::string iface = fmt::format("link{}", ++links);
    router.run(fmt::format("ip link add {} up type veth peer name eth1 netns {}", iface, host.path()));
    router.run(fmt::format("ip address add {} peer {} dev {}", gateway, address, iface));
    router.run(fmt::format("ethtool -K {} tx off", iface));
    host.run("ethtool -K eth1 tx off");
    host.run("ip link set eth1 up");
    host.run(fmt::format("ip address add {} peer {} dev eth1", address, gateway));
    host.run("ip route add default via " + gateway);
  }

  void start_weir(unsigned i) {
    const std::string rules =
        shipped_file("balancer.yaml", {{"interval: 1s", "interval: 50ms, timeout: 5s"},
                                       {"announce: [203.0.113.10, 2001:db8:c::10]", "announce: 203.0.113.10"},
                                       {"  key:", "  flows: 4096\n  linger: 1s\n  key:"}});
    hosts->balancers[i].weir.emplace(hosts->balancers[i].space, rules + "idle: sleep\n").wait_until_ready();
  }
  Daemon& weir(unsigned i) const { return hosts->balancers[i].weir.value(); }

  // Such as "12", once the router sends to both balancers.
  void await_paths(const std::string& wanted) const {
    std::string routes;
    const bool reached = eventually([&] {
      routes = hosts->router.space.run("ip route show " + kBalancedVip);
      return std::string(routes.find("10.0.1.1") != routes.npos ? "1" : "") +
                 (routes.find("10.0.2.1") != routes.npos ? "2" : "") ==
             wanted;
    });
    if (!reached)
      throw Error("wanted the paths " + wanted + ", not " + routes + hosts->balancers[0].bird->err());
  }
  void await_state(unsigned backend, const std::string& state) const {
    for (unsigned i = 0; i < 2; ++i) {
      const std::string place = fmt::format("/services/0/backends/{}/state", backend);
      if (!eventually([&] { return weir(i).stats().string(place) == state; }))
        throw Error(place + " is not " + state);
    }
  }

  static bool read_more(Download& download) {
    char part[16384];
    const ssize_t size = is_readable(download.socket.get(), kLongWait)
                             ? recv(download.socket.get(), part, sizeof part, 0)
                             : -1;
    if (size < 0) throw_errno("a download broke off");
    download.received.append(part, size);
    return size != 0;
  }
  // The client's ports are fixed, so that the backends are too.
  std::vector<Download> begin_downloads() {
    std::vector<Download> downloads(24);
    for (Download& download : downloads) {
      download.socket = hosts->client.socket(AF_INET, SOCK_STREAM);
      const int fd = download.socket.get();
      const int room = 16384;
      const timeval patience{.tv_sec = kLongWait.count()};
      setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &room, sizeof room);
      setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
      const sockaddr_in from{.sin_family = AF_INET, .sin_port = htons(++client_port)};
      const sockaddr_in to = vip_port(80);
      // It is too big to wrap, until the balancer's ICMP error has lowered the client's path MTU.
      const std::string request = "GET /file?" + std::string(1600, 'x') + " HTTP/1.0\r\n\r\n";
      if (bind(fd, reinterpret_cast<const sockaddr*>(&from), sizeof from) != 0 ||
          connect(fd, reinterpret_cast<const sockaddr*>(&to), sizeof to) != 0 ||
          send(fd, request.data(), request.size(), MSG_NOSIGNAL) < 0)
        throw_errno("cannot begin a download");
      const auto body = [&] { return std::min(download.received.find("\r\n\r\n"), size_t{1} << 20) + 4; };
      while (download.received.size() <= body()) {
        if (!read_more(download)) throw Error("no file came: " + download.received);
      }
      download.received.erase(0, body());
      download.backend = static_cast<uint8_t>(download.received[0]);
    }
    return downloads;
  }
  // Returns the backends that served them.
  std::set<size_t> finish(std::vector<Download> downloads) const {
    std::set<size_t> served;
    for (Download& download : downloads) {
      while (read_more(download)) {
      }
      EXPECT_TRUE(download.received == hosts->backends[download.backend % 3].content);
      served.insert(download.backend);
    }
    return served;
  }

  std::unique_ptr<Hosts> hosts;
  unsigned links = 0;
  uint16_t client_port = 20000;
};

TEST_F(Fleet, DownloadsOutlastDrainsDeathsAndStops) {
  const std::set<size_t> all = {0, 1, 2};
  await_paths("12");
  for (unsigned backend = 0; backend < 3; ++backend) await_state(backend, "up");
  EXPECT_EQ(weir(0).stats().string("/services/0/fingerprint"),
            weir(1).stats().string("/services/0/fingerprint"));

  // A drained backend finishes what it has, and gets nothing new.
  std::vector<Download> downloads = begin_downloads();
  const auto icmp_sent = [&](unsigned i) { return weir(i).stats().number("/services/0/icmp_sent"); };
  EXPECT_GT(icmp_sent(0) + icmp_sent(1), 0);
  std::optional<Process> waiting[2];
  for (unsigned i = 0; i < 2; ++i) {
    EXPECT_GT(weir(i).stats().number("/rules/1/packets"), 0) << "ECMP left a balancer out";
    waiting[i].emplace(hosts->client,
                       weir(i).weirctl_words({"service", "drain", "web", "198.51.100.1", "--wait"}));
  }
  await_state(0, "draining");
  EXPECT_EQ(finish(begin_downloads()), (std::set<size_t>{1, 2}));
  EXPECT_TRUE(waiting[0]->running() || waiting[1]->running());
  EXPECT_EQ(finish(std::move(downloads)), all);
  for (unsigned i = 0; i < 2; ++i) {
    EXPECT_EQ(waiting[i]->wait().status, 0);
    EXPECT_EQ(weir(i).weirctl({"service", "undrain", "web", "198.51.100.1"}).status, 0);
  }

  // A dead backend is taken out, as is one that answers 404, and both come back.
  hosts->backends[1].server.reset();
  std::filesystem::remove(hosts->backends[2].files.path("healthz"));
  await_state(1, "down");
  await_state(2, "down");
  EXPECT_THAT(weir(0).process().err(), AllOf(HasSubstr("198.51.100.2:80 is down: Connection refused"),
                                             HasSubstr("198.51.100.3:80 is down: status 404")));
  EXPECT_EQ(finish(begin_downloads()), std::set<size_t>{0});
  hosts->backends[0].server.reset();
  await_paths("");
  hosts->backends[2].files.write("healthz", "ok");
  for (unsigned backend = 0; backend < 2; ++backend) hosts->backends[backend].serve();
  for (unsigned backend = 0; backend < 3; ++backend) await_state(backend, "up");
  await_paths("12");

  // A planned stop withdraws first. The other balancer has never seen these flows.
  downloads = begin_downloads();
  const Outcome stopped = weir(0).stop(SIGTERM);
  EXPECT_EQ(stopped.status, 0);
  EXPECT_THAT(stopped.err, HasSubstr("withdrew 203.0.113.10\nweir: stopping in 1s"));
  await_paths("2");
  EXPECT_EQ(finish(std::move(downloads)), all);

  start_weir(0);
  await_paths("12");
  downloads = begin_downloads();
  weir(1).stop(SIGKILL);
  await_paths("1");
  EXPECT_EQ(finish(std::move(downloads)), all);
}

}  // namespace
}  // namespace weir::test
