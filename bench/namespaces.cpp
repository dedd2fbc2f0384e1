#include "bench/namespaces.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <sched.h>
#include <sys/mount.h>

#include <fstream>

#include "bench/measure.h"
#include "bench/updates/updates_process.h"
#include "weir/base/error.h"

namespace weir::bench {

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

void configure_links(const UniqueFd& space, const std::string& commands) {
  run_inside(space, 0, [&] { Child({"ip", "-batch", "-"}, commands).wait(); });
}

UniqueFd open_packet_socket(const char* iface, uint16_t type) {
  UniqueFd socket(::socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0));
  const sockaddr_ll address{.sll_family = AF_PACKET,
                            .sll_protocol = htons(type),
                            .sll_ifindex = static_cast<int>(if_nametoindex(iface))};
  const auto set = [&](int level, int option, int value) {
    return setsockopt(socket.get(), level, option, &value, sizeof value) == 0;
  };
  if (!socket || address.sll_ifindex == 0 || !set(SOL_PACKET, PACKET_QDISC_BYPASS, 1) ||
      (type != 0 && !(set(SOL_SOCKET, SO_TIMESTAMPNS, 1) && set(SOL_SOCKET, SO_RCVBUFFORCE, 256 << 20))) ||
      bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    throw_errno("opening a packet socket");
  }
  return socket;
}

std::string path_of(const UniqueFd& space) { return fmt::format("/proc/{}/fd/{}", getpid(), space.get()); }

void mount_own_sys() {
  if (unshare(CLONE_NEWNS) != 0 || mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) != 0 ||
      mount("sysfs", "/sys", "sysfs", 0, nullptr) != 0) {
    throw_errno("mounting /sys");
  }
}

uint64_t frames_received(const UniqueFd& space) {
  uint64_t packets = 0;
  run_inside(space, 0, [&] {
    std::ifstream devices("/proc/thread-self/net/dev");
    std::string word;
    while (devices >> word && word != "eth0:") {
    }
    if (!(devices >> word >> packets)) throw Error("cannot read an interface's counters");
  });
  return packets;
}

ParentThread::ParentThread(const UniqueFd& space, unsigned core, const std::function<void()>& start) {
  std::promise<void> starting;
  std::future<void> started = starting.get_future();
  thread_ = std::jthread(
      [&space, core, &start, result = std::move(starting), end = finished_.get_future()]() mutable {
        try {
          run_inside(space, core, [&] {
            mount_own_sys();
            start();
            result.set_value();
            end.wait();
          });
        } catch (...) {
          result.set_exception(std::current_exception());
        }
      });
  started.get();
}

}  // namespace weir::bench
