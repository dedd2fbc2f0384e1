#include "weir/netdev/netlink.h"

#include <cerrno>
#include <memory>
#include <vector>

namespace weir {
namespace {

constexpr size_t kNetlinkReplyBytes = 64 << 10;

}  // namespace

NetlinkRequest::NetlinkRequest(uint16_t type, uint16_t flags, int bus)
    : message_(mnl_nlmsg_put_header(buffer_.data())), bus_(bus) {
  message_->nlmsg_type = type;
  message_->nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK | flags;
}

bool NetlinkRequest::send(std::function<void(const nlmsghdr&)> on_reply) {
  const std::unique_ptr<mnl_socket, decltype(&mnl_socket_close)> socket(mnl_socket_open2(bus_, SOCK_CLOEXEC),
                                                                        mnl_socket_close);
  if (!socket || mnl_socket_sendto(socket.get(), message_, message_->nlmsg_len) < 0) return false;

  const auto deliver = [](const nlmsghdr* reply, void* receiver) {
    const auto& callback = *static_cast<decltype(on_reply)*>(receiver);
    if (callback) callback(*reply);
    return MNL_CB_OK;
  };
  std::vector<char> replies(kNetlinkReplyBytes);
  for (int state = MNL_CB_OK; state != MNL_CB_STOP;) {
    const ssize_t size = mnl_socket_recvfrom(socket.get(), replies.data(), replies.size());
    if (size < 0 && errno == EINTR) continue;
    if (size < 0) return false;
    state = mnl_cb_run(replies.data(), size, 0, 0, deliver, &on_reply);
    if (state == MNL_CB_ERROR) return false;
  }
  return true;
}

}  // namespace weir
