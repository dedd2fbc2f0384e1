#include "bench/clash_link.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <sched.h>

#include <fstream>
#include <future>

#include "bench/measure.h"
#include "bench/updates_process.h"
#include "weir/base/error.h"

namespace weir::bench {
namespace {

constexpr unsigned kFramesPerCall = 64;
constexpr uint64_t kMostFramesSent = 100'000'000;

UniqueFd make_namespace() {
  return std::async(std::launch::async,
                    [] {
                      if (unshare(CLONE_NEWNET) != 0)
                        throw_errno("making a network namespace, which needs root");
                      std::ofstream("/proc/sys/net/ipv6/conf/default/disable_ipv6") << 1;
                      return UniqueFd(open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC));
                    })
      .get();
}

void run_inside(const UniqueFd& space, unsigned core, const std::function<void()>& action) {
  std::async(std::launch::async, [&] {
    if (setns(space.get(), CLONE_NEWNET) != 0) throw_errno("entering a network namespace");
    pin_to_core(core);
    action();
  }).get();
}

UniqueFd open_packet_socket() {
  UniqueFd socket(::socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0));
  const sockaddr_ll address{.sll_family = AF_PACKET, .sll_ifindex = static_cast<int>(if_nametoindex("eth0"))};
  const int on = 1;
  if (!socket || setsockopt(socket.get(), SOL_PACKET, PACKET_QDISC_BYPASS, &on, sizeof on) != 0 ||
      bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    throw_errno("opening a packet socket");
  }
  return socket;
}

}  // namespace

VethLink::VethLink() : sender_(make_namespace()), receiver_(make_namespace()) {
  on_receiver([&] {
    Child({"ip", "-batch", "-"},
          fmt::format("link add wan address 02:00:00:00:00:02 type veth peer name eth0 netns /proc/{}/fd/{}\n"
                      "address add 192.0.2.2/24 dev wan\nlink set wan up\n",
                      getpid(), sender_.get()))
        .wait();
  });
  run_inside(sender_, 0, [] {
    Child({"ip", "-batch", "-"},
          "address add 192.0.2.1/24 dev eth0\nlink set eth0 address 02:00:00:00:00:01 up\n")
        .wait();
  });
}

std::vector<Flow> VethLink::flows(size_t count) {
  std::vector<Flow> flows(count);
  for (size_t n = 0; n < count; ++n) flows[n] = {0xc0000201, 0xc0000202, static_cast<uint16_t>(n + 1), 9};
  return flows;
}

void VethLink::on_receiver(const std::function<void()>& action) const { run_inside(receiver_, 1, action); }

VethLink::Sent VethLink::send(const std::vector<Flow>& flows, double seconds) const {
  Sent sent;
  run_inside(sender_, 0, [&] {
    const UniqueFd socket = open_packet_socket();
    std::vector<Bytes> frames(kFramesPerCall, clash_frame(flows[0], 64));
    iovec parts[kFramesPerCall];
    mmsghdr messages[kFramesPerCall] = {};
    for (unsigned i = 0; i < kFramesPerCall; ++i) {
      parts[i] = {frames[i].data(), frames[i].size()};
      messages[i].msg_hdr = {.msg_iov = &parts[i], .msg_iovlen = 1};
    }
    const Stopwatch watch;
    for (size_t next = 0; sent.seconds < seconds && sent.packets < kMostFramesSent;
         sent.seconds = watch.seconds()) {
      // A prime stride, so that neighbouring rules are not hit in a row.
      for (Bytes& frame : frames)
        std::memcpy(&frame[kTupleOffset], tuple_of(flows[(next += 7919) % flows.size()]).data(),
                    sizeof(Tuple));
      const int count = sendmmsg(socket.get(), messages, kFramesPerCall, 0);
      if (count < 0 && errno != ENOBUFS) throw_errno("sending frames");
      sent.packets += std::max(count, 0);
    }
  });
  return sent;
}

}  // namespace weir::bench
