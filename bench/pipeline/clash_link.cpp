#include "bench/pipeline/clash_link.h"

#include <fmt/core.h>
#include <sys/socket.h>

#include <algorithm>
#include <thread>

#include "bench/measure.h"
#include "bench/namespaces.h"
#include "weir/base/error.h"

namespace weir::bench {
namespace {

constexpr unsigned kFramesPerCall = 64;
constexpr uint64_t kMostFramesSent = 100'000'000;
constexpr double kProbesPerSecond = 10'000;
constexpr size_t kStampOffset = 14;

// The kernel has stamped each probe as it came, so nothing had to wait for it.
std::vector<double> read_delays(const UniqueFd& socket) {
  std::vector<double> delays;
  for (;;) {
    char frame[64];
    alignas(cmsghdr) char extra[CMSG_SPACE(sizeof(timespec))];
    iovec into{frame, sizeof frame};
    msghdr message{.msg_iov = &into, .msg_iovlen = 1, .msg_control = extra, .msg_controllen = sizeof extra};
    if (recvmsg(socket.get(), &message, MSG_DONTWAIT) < 0) return delays;
    const auto left = load_unaligned<timespec>(frame + kStampOffset);
    const auto came = load_unaligned<timespec>(CMSG_DATA(CMSG_FIRSTHDR(&message)));
    delays.push_back(static_cast<double>(came.tv_sec - left.tv_sec) * 1e6 +
                     static_cast<double>(came.tv_nsec - left.tv_nsec) / 1e3);
  }
}

void send_probe(const UniqueFd& socket, Bytes frame) {
  store_be16(reinterpret_cast<uint8_t*>(&frame[12]), VethLink::kProbeType);
  timespec now{};
  clock_gettime(CLOCK_REALTIME, &now);
  std::memcpy(&frame[kStampOffset], &now, sizeof now);
  if (::send(socket.get(), frame.data(), frame.size(), 0) < 0 && errno != ENOBUFS)
    throw_errno("sending a probe");
}

}  // namespace

VethLink::VethLink(Shape shape) : sender_(make_namespace()), receiver_(make_namespace()) {
  const auto link_to = [](const UniqueFd& space, std::string_view name, unsigned mac) {
    return fmt::format(
        "link add {0} address 02:00:00:00:00:0{1} type veth peer name eth0 netns {2}\nlink set "
        "{0} up\n",
        name, mac, path_of(space));
  };
  configure_links(receiver_, link_to(sender_, "wan", 2));
  configure_links(sender_, "address add 192.0.2.1/24 dev eth0\nlink set eth0 address 02:00:00:00:00:01 up\n");
  if (shape == Shape::Ends) {
    configure_links(receiver_, "address add 192.0.2.2/24 dev wan\n");
    return;
  }
  sink_ = make_namespace();
  configure_links(receiver_, link_to(sink_, "lan", 3));
  configure_links(sink_, "address add 192.0.2.2/24 dev eth0\nlink set eth0 up\n");
}

std::vector<Flow> VethLink::flows(size_t count) {
  std::vector<Flow> flows(count);
  for (size_t n = 0; n < count; ++n)
    flows[n] = {0xc0000201, 0xc0000202, static_cast<uint16_t>(n + 1), static_cast<uint16_t>(9 + (n >> 16))};
  return flows;
}

void VethLink::on_receiver(const std::function<void()>& action) const {
  run_inside(receiver_, 1, [&] {
    mount_own_sys();
    action();
  });
}

VethLink::Sent VethLink::send(const std::vector<Flow>& flows, double seconds, double mpps) const {
  const bool is_paced = mpps > 0;
  UniqueFd listener;
  if (is_paced)
    run_inside(sink_ ? sink_ : receiver_, 0,
               [&] { listener = open_packet_socket(sink_ ? "eth0" : "wan", kProbeType); });
  // A prime, so that neighbouring rules are not hit in a row.
  const size_t stride = flows.size() % 7919 != 0 ? 7919 : 7927;
  Sent sent;
  run_inside(sender_, 0, [&] {
    const UniqueFd socket = open_packet_socket("eth0", 0);
    std::vector<Bytes> frames(kFramesPerCall, clash_frame(flows[0], 64));
    iovec parts[kFramesPerCall];
    mmsghdr messages[kFramesPerCall] = {};
    for (unsigned i = 0; i < kFramesPerCall; ++i) {
      parts[i] = {frames[i].data(), frames[i].size()};
      messages[i].msg_hdr = {.msg_iov = &parts[i], .msg_iovlen = 1};
    }
    for (const Stopwatch watch; sent.seconds < seconds && sent.packets < kMostFramesSent;
         sent.seconds = watch.seconds()) {
      if (is_paced && static_cast<double>(sent.probes) < sent.seconds * kProbesPerSecond) {
        send_probe(socket, frames[0]);
        ++sent.probes;
      }
      const double due = is_paced
                             ? sent.seconds * mpps * 1e6 - static_cast<double>(sent.packets + sent.probes)
                             : kFramesPerCall;
      const auto size = static_cast<int>(std::clamp<double>(due, 0, kFramesPerCall));
      if (size == 0) continue;
      for (int i = 0; i < size; ++i)
        std::memcpy(&frames[i][kTupleOffset],
                    tuple_of(flows[(next_flow_ + i * stride) % flows.size()]).data(), sizeof(Tuple));
      const int count = sendmmsg(socket.get(), messages, size, 0);
      if (count < 0 && errno != ENOBUFS) throw_errno("sending frames");
      sent.packets += std::max(count, 0);
      next_flow_ += std::max(count, 0) * stride;
      ++sent.calls;
      sent.refusals += count < size ? 1 : 0;
    }
  });
  if (!is_paced) return sent;
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  sent.delays = read_delays(listener);
  return sent;
}

uint64_t VethLink::arrived() const { return frames_received(sink_); }

}  // namespace weir::bench
