#pragma once

#include "weir/modules/route/kernel/neighbours.h"

namespace weir::route {

// Has the kernel resolve and confirm the neighbours that weir sends to, and keeps the workers' packets
// meanwhile. It sends them past the kernel's routing and tc, so they need no `ip_forward`, and nothing takes
// them for this host's own. For the editor.
class Resolver {
 public:
  // The kernel keeps 1,024 neighbours by default, and a scan must not take them all.
  static constexpr size_t kMostStrangers = 256;
  // A scan seldom asks twice, and a real client does. So these further places are for those once refused.
  static constexpr size_t kSecondChances = 128;
  static constexpr size_t kMostFramesEach = 512;
  static constexpr size_t kMostBytes = 4 << 20;

  Resolver(Tables& tables, Neighbours& neighbours);

  // Takes the neighbours' news and the workers' packets, and does what is due.
  void serve();

  // serve() is due when either is readable, or at that time. A descriptor may be -1.
  struct Wait {
    int news;
    int packets;
    Clock::time_point until;
  };
  Wait prepare_to_wait();

 private:
  struct Frame {
    Errand errand;
    std::vector<uint8_t> bytes;
  };
  struct Queue {
    Clock::time_point deadline;
    std::vector<Frame> frames;
  };
  using Queues = std::map<OnLink, Queue>;

  void take_news();
  void take(const Errand& errand, std::span<const uint8_t> bytes);
  bool keep(Frame& frame, bool is_stranger);
  bool admits_stranger(const Errand& errand);
  // Zero for a neighbour that has not answered.
  Queues::iterator finish(Queues::iterator queue, uint64_t mac);
  void send(Frame& frame, uint64_t mac);
  bool send_own_packet(const IpAddress& to, std::span<const uint8_t> bytes);

  Tables& tables_;
  Neighbours& neighbours_;
  RoutingEvents events_{RoutingEvents::Topic::Neighbours};
  UniqueFd frame_socket_;
  UniqueFd raw_sockets_[2];
  Queues queues_;
  size_t bytes_ = 0;
  std::vector<uint32_t> refused_ = std::vector<uint32_t>(1 << 16);  // hashes of strangers, by hash
  bool in_step_ = false;
  Clock::time_point next_round_;
  Clock::time_point rest_until_;
};

}  // namespace weir::route
