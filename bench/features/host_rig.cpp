#include "bench/features/host_rig.h"

#include <arpa/inet.h>
#include <fmt/core.h>
#include <sys/socket.h>

#include <array>
#include <fstream>
#include <random>

#include "bench/measure.h"
#include "weir/base/error.h"
#include "weir/packet/checksum.h"

namespace weir::bench {
namespace {

constexpr const char* kServerAddress = "192.0.2.2";
constexpr size_t kLongestReport = size_t{1} << 20;

// The number behind the last of `marks`, which come in this order.
double figure_in(const std::string& report, std::initializer_list<std::string_view> marks) {
  size_t at = 0;
  for (const std::string_view mark : marks) {
    at = report.find(mark, at);
    if (at == std::string::npos) throw Error(fmt::format("no {} in this report:\n{}", mark, report));
    at += mark.size();
  }
  return std::strtod(&report[at], nullptr);
}

// Zero, or why not: EINPROGRESS if nothing came back.
int try_connection(uint16_t port) {
  const UniqueFd socket(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const timeval patience{.tv_usec = 200'000};
  setsockopt(socket.get(), SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
  const sockaddr_in to{
      .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {inet_addr(kServerAddress)}};
  return connect(socket.get(), reinterpret_cast<const sockaddr*>(&to), sizeof to) == 0 ? 0 : errno;
}

// Calls `step` at that rate, and catches up after a delay. Returns the rate that it reached.
double pace(const std::stop_token& stop, double per_second, const std::function<void()>& step) {
  const Stopwatch watch;
  double steps = 0;
  while (!stop.stop_requested() && watch.seconds() < HostRig::kLongestTurn) {
    step();
    sleep_seconds(++steps / per_second - watch.seconds());
  }
  return steps / watch.seconds();
}

using SynFrame = std::array<uint8_t, 60>;

SynFrame flood_syn(uint16_t host, uint16_t src_port) {
  SynFrame frame = {2, 0, 0, 0, 0, 2, 2, 0, 0, 0, 0, 1, 8, 0, 0x45, 0, 0, 40, 0, 0, 0x40, 0, 64, IPPROTO_TCP};
  uint8_t* const ip = &frame[14];
  uint8_t* const tcp = ip + 20;
  store_be32(ip + 12, kFloodNetwork + host);
  store_be32(ip + 16, ntohl(inet_addr(kServerAddress)));
  seal_ipv4_header(ip);
  store_be16(tcp, src_port);
  store_be16(tcp + 2, kWebPort);
  store_be32(tcp + 12, 0x5002ffff);  // no options, SYN, and the window
  pseudo_header(ip, IPPROTO_TCP, 20).add(tcp, 20).store(tcp + 16);
  return frame;
}

}  // namespace

HostRig::HostRig(const HostSide& side, const BlockList& list) {
  make_links(side.has_xdp);
  parent_.emplace(server_, 1, [&] {
    start_servers();
    firewall_ = side.start(list);
    // XDP makes the client send single segments, which GRO joins again.
    if (side.has_xdp) Child({"ethtool", "-K", "wan", "gro", "on"}).wait();
  });
  check_ports(side.name);
  firewall_->pause();
}

void HostRig::make_links(bool has_xdp) const {
  // The silent host ignores what the server sends it, since that goes to a MAC address which is not its own.
  configure_links(server_,
                  fmt::format(R"(link add wan address 02:00:00:00:00:02 type veth peer name eth0 netns {}
link add back type veth peer name eth0 netns {}
address add {}/24 dev wan
link set wan up
link set back up
neighbour add 198.18.0.1 lladdr 02:00:00:00:00:09 dev back nud permanent
route add 198.18.0.0/16 via 198.18.0.1 dev back onlink
)",
                              path_of(client_), path_of(silent_), kServerAddress));
  configure_links(client_, "address add 192.0.2.1/24 dev eth0\nlink set eth0 address 02:00:00:00:00:01 up\n");
  configure_links(silent_, "link set lo up\naddress add 198.18.0.1/16 dev lo\nlink set eth0 up\n");
  // The firewall must be what drops the flood.
  run_inside(server_, 1, [] {
    for (const char* iface : {"all", "wan"})
      std::ofstream(fmt::format("/proc/sys/net/ipv4/conf/{}/rp_filter", iface)) << 0;
  });
  // Or closed connections would use up the client's ports within seconds, and slow every side alike.
  for (const auto* host : {&client_, &server_})
    run_inside(*host, 0, [] { std::ofstream("/proc/sys/net/ipv4/tcp_max_tw_buckets") << 1024; });
  if (has_xdp)
    run_inside(client_, 0, [] { Child({"ethtool", "-K", "eth0", "tx", "off", "txvlan", "off"}).wait(); });
}

void HostRig::start_servers() {
  std::ofstream(home_.path("nginx.conf")) << fmt::format(R"(daemon off; master_process off; pid nginx.pid;
events {{ worker_connections 1024; }}
http {{
  access_log off; keepalive_requests 1000000000;
  client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;
  server {{ listen {}:{} backlog=4096; return 200 "{}"; }}
}}
)",
                                                         kServerAddress, kWebPort, std::string(600, 'x'));
  nginx_.emplace(std::vector<std::string>{"nginx", "-e", "stderr", "-p", home_.path(), "-c", "nginx.conf"});
  iperf_.emplace(std::vector<std::string>{"iperf3", "--server", "--bind", kServerAddress, "--port",
                                          std::to_string(kBulkPort), "--interval", "0", "--forceflush"});
}

void HostRig::check_ports(const std::string& name) const {
  run_inside(client_, 0, [&] {
    const auto is_up = [&] {
      return try_connection(kWebPort) == 0 && iperf_->output().find("listening") != std::string::npos;
    };
    for (const Stopwatch patience; !is_up(); sleep_seconds(0.02)) {
      if (patience.seconds() > 20)
        throw Error(fmt::format("the servers behind {} do not answer\n{}{}", name, nginx_->output(),
                                iperf_->output()));
    }
    if (try_connection(kWebPort + 1) != EINPROGRESS) throw Error(name + " does not guard a closed port");
  });
}

// iperf3 times only whole seconds, so it is given as much as the last transfer would have carried.
double HostRig::bulk_gbits(double seconds) {
  const auto bytes = std::max(static_cast<uint64_t>(last_gbits_ * 1e9 / 8 * seconds), uint64_t{8} << 20);
  run_inside(client_, 0, [&] {
    Child iperf({"iperf3", "--client", kServerAddress, "--port", std::to_string(kBulkPort), "--bytes",
                 std::to_string(bytes), "--interval", "0", "--connect-timeout", "5000", "--json"});
    iperf.wait();
    last_gbits_ =
        figure_in(iperf.output(kLongestReport), {R"("sum_received")", R"("bits_per_second":)"}) / 1e9;
  });
  return last_gbits_;
}

// wrk too times only whole seconds, but reports when it is interrupted.
double HostRig::requests_per_second(double seconds, unsigned clients, bool keep_alive) const {
  std::string report;
  run_inside(client_, 0, [&] {
    Child wrk({"stdbuf", "-oL", "wrk", "--threads", "1", "--connections", std::to_string(clients),
               "--duration", fmt::format("{:.0f}", kLongestTurn), "--header",
               keep_alive ? "Connection: keep-alive" : "Connection: close",
               fmt::format("http://{}:{}/", kServerAddress, kWebPort)});
    for (const Stopwatch patience; wrk.output().empty() && patience.seconds() < 10;) sleep_seconds(0.002);
    sleep_seconds(seconds);
    wrk.signal(SIGINT);
    wrk.wait();
    report = wrk.output(kLongestReport);
  });
  if (report.find("Non-2xx") != std::string::npos) throw Error("nginx refused requests:\n" + report);
  return figure_in(report, {"Requests/sec:"});
}

double HostRig::ban(const std::stop_token& stop, double per_second) {
  constexpr uint32_t kBannedNetwork = 0x0a000000;  // 10.0.0.0/8; an odd factor scatters the bans in it
  pin_to_core(1);
  return pace(stop, per_second, [&] { firewall_->ban(kBannedNetwork | (++bans_ * 10'368'889 & 0xffffff)); });
}

double HostRig::flood(const std::stop_token& stop, double per_second) const {
  constexpr unsigned kBurst = 32;
  std::mt19937 random(1);
  std::vector<SynFrame> frames(size_t{1} << 16);
  for (SynFrame& frame : frames) frame = flood_syn(1 + random() % 65534, 1024 + random() % 64000);
  double rate = 0;
  run_inside(client_, 0, [&] {
    const UniqueFd socket = open_packet_socket("eth0", 0);
    iovec parts[kBurst];
    mmsghdr messages[kBurst] = {};
    size_t sent = 0;
    const Stopwatch watch;
    pace(stop, per_second / kBurst, [&] {
      for (unsigned i = 0; i < kBurst; ++i) {
        parts[i] = {frames[(sent + i) % frames.size()].data(), sizeof(SynFrame)};
        messages[i].msg_hdr = {.msg_iov = &parts[i], .msg_iovlen = 1};
      }
      const int count = sendmmsg(socket.get(), messages, kBurst, 0);
      if (count < 0 && errno != ENOBUFS) throw_errno("sending the flood");
      sent += std::max(count, 0);
    });
    rate = static_cast<double>(sent) / watch.seconds();
  });
  if (frames_received(silent_) != 0) throw Error("listed sources reached the server");
  return rate;
}

}  // namespace weir::bench
