// Frames that a worker cannot send by itself, on their way to the tables' editor.
#pragma once

#include <span>
#include <vector>

#include "weir/base/unique_fd.h"
#include "weir/modules/route/table/neighbour_table.h"

namespace weir::route {

struct Errand {
  enum class Kind : uint8_t {
    Packet,    // to send once the neighbour answers; it lacks only the destination's MAC address
    Answer,    // to send if the neighbour does not
    OwnPacket  // an IP packet without a link header, for the kernel to route as one of this host's
  };

  Kind kind;
  unsigned link;  // to send it by
  OnLink neighbour;
};

// A ring for each worker, so nobody locks. Its memory is taken only as it is used.
class WaitingRoom {
 public:
  static constexpr size_t kLongestFrame = 4032;
  static constexpr unsigned kSeats = 512;

  explicit WaitingRoom(unsigned workers) : rings_(workers) {}

  // For that worker. False if there is no room.
  bool put(unsigned worker, const Errand& errand, std::span<const uint8_t> frame) noexcept;

  // The rest is for the editor. Until `open`, nothing gets in.
  void open();
  bool is_open() const noexcept { return static_cast<bool>(bell_); }

  // Calls visit(errand, frame) for what is there now, and returns how often.
  template <class Visit>
  unsigned take_all(Visit visit) {
    unsigned taken = 0;
    for (Ring& ring : rings_) {
      for (const uint32_t end = ring.filled; ring.emptied != end; ++ring.emptied, ++taken) {
        const Seat& seat = ring.seat(ring.emptied);
        visit(seat.errand, std::span(seat.frame, seat.size));
      }
    }
    return taken;
  }

  // A descriptor that is readable as soon as anything is there.
  int arm_bell() noexcept;

 private:
  struct Seat {
    Errand errand;
    uint32_t size;
    uint8_t frame[kLongestFrame];
  };
  struct Ring {
    Seat& seat(uint32_t count) const { return reinterpret_cast<Seat*>(seats.data())[count % kSeats]; }

    ZeroedBlock seats;
    alignas(64) std::atomic<uint32_t> filled = 0;
    alignas(64) std::atomic<uint32_t> emptied = 0;
  };

  std::vector<Ring> rings_;
  UniqueFd bell_;
  std::atomic<bool> armed_ = false;
};

}  // namespace weir::route
