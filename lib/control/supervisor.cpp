#include "weir/control/supervisor.h"

#include <fmt/core.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <cstddef>
#include <cstdlib>
#include <utility>

#include "weir/base/duration.h"
#include "weir/base/text.h"

namespace weir {
namespace {

constexpr uint64_t kFeedsPerTimeout = 4;
constexpr std::chrono::milliseconds kLongestFeedPause = std::chrono::seconds(1);
constexpr size_t kLongestStatus = 1024;

std::string_view environment_text(const char* name) {
  const char* const value = std::getenv(name);
  return value != nullptr ? value : "";
}

// A newline would begin another assignment, and systemd ignores a status that is not UTF-8.
std::string status_assignment(std::string_view text) {
  std::string line(text.substr(0, kLongestStatus));
  const bool valid = is_utf8(line);
  std::replace_if(
      line.begin(), line.end(), [&](unsigned char c) { return c < ' ' || (!valid && c >= 128); }, ' ');
  return "STATUS=" + line;
}

}  // namespace

Supervisor::Supervisor() : address_(environment_text("NOTIFY_SOCKET")) {
  if (address_.empty() || address_.size() > sizeof(sockaddr_un::sun_path)) return;
  if (address_[0] == '@') address_[0] = '\0';
  socket_ = UniqueFd(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  const std::string_view watched = environment_text("WATCHDOG_PID");
  const uint64_t timeout = parse_number(environment_text("WATCHDOG_USEC")).value_or(0);
  if (timeout == 0 || (!watched.empty() && watched != std::to_string(getpid()))) return;
  period_ = std::chrono::milliseconds(
      std::clamp<uint64_t>(timeout / 1000 / kFeedsPerTimeout, 1, kLongestFeedPause.count()));
}

void Supervisor::send(const std::string& message) const {
  if (!socket_) return;
  sockaddr_un address{.sun_family = AF_UNIX};
  const size_t size =
      offsetof(sockaddr_un, sun_path) + address_.copy(address.sun_path, sizeof address.sun_path);
  sendto(socket_.get(), message.data(), message.size(), MSG_NOSIGNAL,
         reinterpret_cast<const sockaddr*>(&address), size);
}

void Supervisor::ready(std::string_view status) const { send("READY=1\n" + status_assignment(status)); }

void Supervisor::reloading() const {
  const auto now = std::chrono::steady_clock::now().time_since_epoch();
  send(fmt::format("RELOADING=1\nMONOTONIC_USEC={}",
                   std::chrono::duration_cast<std::chrono::microseconds>(now).count()));
}

void Supervisor::stopping() const { send("STOPPING=1"); }

std::chrono::milliseconds Supervisor::feed(const std::function<std::string()>& fault) {
  if (period_.count() == 0) return std::chrono::milliseconds::max();
  if (const auto now = std::chrono::steady_clock::now(); now >= due_) {
    due_ = now + period_;
    const std::string text = fault();
    const bool was_faulty = std::exchange(faulty_, !text.empty());
    if (faulty_ != was_faulty) send(status_assignment(faulty_ ? text : "running"));
    if (!faulty_) send("WATCHDOG=1");
  }
  return time_left(due_);
}

}  // namespace weir
