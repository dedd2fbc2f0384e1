#include "weir/modules/route/table/waiting_room.h"

#include <sys/eventfd.h>

#include "weir/base/error.h"

namespace weir::route {

void WaitingRoom::open() {
  for (Ring& ring : rings_) ring.seats = ZeroedBlock(sizeof(Seat) * kSeats);
  bell_ = UniqueFd(eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC));
  if (!bell_) throw_errno("cannot make a queue for packets that wait for a neighbour");
}

bool WaitingRoom::put(unsigned worker, const Errand& errand, std::span<const uint8_t> frame) noexcept {
  Ring& ring = rings_[worker];
  if (!is_open() || frame.size() > kLongestFrame || ring.filled - ring.emptied == kSeats) return false;
  Seat& seat = ring.seat(ring.filled);
  seat.errand = errand;
  seat.size = frame.size();
  std::ranges::copy(frame, seat.frame);
  ++ring.filled;
  if (armed_ && armed_.exchange(false)) eventfd_write(bell_.get(), 1);
  return true;
}

int WaitingRoom::arm_bell() noexcept {
  eventfd_t ignored = 0;
  eventfd_read(bell_.get(), &ignored);
  armed_ = true;
  if (std::ranges::any_of(rings_, [](const Ring& ring) { return ring.filled != ring.emptied; }))
    eventfd_write(bell_.get(), 1);
  return bell_.get();
}

}  // namespace weir::route
