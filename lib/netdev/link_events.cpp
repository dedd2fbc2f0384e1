#include "weir/netdev/link_events.h"

#include <linux/rtnetlink.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <cerrno>

#include "weir/base/error.h"

namespace weir {

LinkEvents::LinkEvents()
    : changes_(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_ROUTE)),
      interrupts_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  const sockaddr_nl group{.nl_family = AF_NETLINK, .nl_groups = RTMGRP_LINK};
  if (!changes_ || !interrupts_ ||
      bind(changes_.get(), reinterpret_cast<const sockaddr*>(&group), sizeof group) != 0) {
    throw_errno("cannot listen for changes of interfaces");
  }
}

// The messages are thrown away, since the caller reads the links afresh. So losing some does no harm.
bool LinkEvents::wait(std::chrono::milliseconds longest) const {
  pollfd sources[] = {{changes_.get(), POLLIN}, {interrupts_.get(), POLLIN}};
  if (poll(sources, std::size(sources), static_cast<int>(longest.count())) == 0) return false;
  eventfd_t count = 0;
  eventfd_read(interrupts_.get(), &count);
  while (recv(changes_.get(), nullptr, 0, 0) >= 0 || errno == ENOBUFS) {
  }
  return true;
}

void LinkEvents::interrupt() const { eventfd_write(interrupts_.get(), 1); }

}  // namespace weir
