#pragma once

#include <libmnl/libmnl.h>

#include <array>
#include <functional>
#include <string_view>

namespace weir {

// One small request to the kernel over netlink. Attributes are added with libmnl's own functions.
class NetlinkRequest {
 public:
  NetlinkRequest(uint16_t type, uint16_t flags, int bus = NETLINK_ROUTE);
  NetlinkRequest(const NetlinkRequest&) = delete;
  NetlinkRequest& operator=(const NetlinkRequest&) = delete;

  nlmsghdr* message() { return message_; }

  // Appends the fixed header of the message's family, zeroed.
  template <class Header>
  Header& put_header() {
    return *static_cast<Header*>(mnl_nlmsg_put_extra_header(message_, sizeof(Header)));
  }

  // Sends it and shows each reply to `on_reply`. False, with errno set, if the kernel refuses.
  [[nodiscard]] bool send(std::function<void(const nlmsghdr&)> on_reply = {});

 private:
  alignas(nlmsghdr) std::array<char, 1024> buffer_{};
  nlmsghdr* message_;
  int bus_;
};

}  // namespace weir
