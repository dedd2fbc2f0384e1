#include "weir/modules/balancer/watch/health_checker.h"

#include <fmt/core.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cstring>
#include <system_error>

#include "weir/base/duration.h"
#include "weir/base/text.h"

namespace weir::balance {
namespace {

// Well within the usual limit of 1,024 descriptors, beside the control socket's clients.
constexpr size_t kMostChecksAtOnce = 256;
constexpr size_t kMostReplyBytes = 16 << 10;

std::string errno_text(int number) { return std::generic_category().message(number); }

int connect_to_backend(int socket, const Check& check) {
  const std::string address = check.address.wire();
  if (check.address.ipv6) {
    sockaddr_in6 to{.sin6_family = AF_INET6, .sin6_port = htons(check.how.port)};
    std::memcpy(&to.sin6_addr, address.data(), sizeof to.sin6_addr);
    return connect(socket, reinterpret_cast<const sockaddr*>(&to), sizeof to);
  }
  sockaddr_in to{.sin_family = AF_INET, .sin_port = htons(check.how.port)};
  std::memcpy(&to.sin_addr, address.data(), sizeof to.sin_addr);
  return connect(socket, reinterpret_cast<const sockaddr*>(&to), sizeof to);
}

std::string endpoint_text(const Check& check) {
  const std::string address = check.address.text();
  return fmt::format("{}:{}", check.address.ipv6 ? '[' + address + ']' : address, check.how.port);
}

std::string http_request(const Check& check) {
  return fmt::format("GET {} HTTP/1.1\r\nHost: {}\r\nUser-Agent: weir\r\nConnection: close\r\n\r\n",
                     check.how.path, check.how.host.empty() ? endpoint_text(check) : check.how.host);
}

// Empty if the reply will do.
std::string judge_reply(std::string_view reply, const HealthSpec& how) {
  if (reply.empty()) return "no reply";
  uint64_t status = 0;
  for (;;) {
    const bool is_http =
        reply.size() > 12 && reply.starts_with("HTTP/1.") && reply[8] == ' ' && reply[12] <= ' ';
    status = is_http ? parse_number(reply.substr(9, 3)).value_or(0) : 0;
    const size_t end = reply.find("\r\n\r\n");
    if (status / 100 != 1 || end == reply.npos) break;
    reply.remove_prefix(end + 4);  // an interim reply
  }
  if (status < 100) return "the reply is not HTTP";
  return status >= how.lowest_status && status <= how.highest_status ? "" : fmt::format("status {}", status);
}

}  // namespace

void HealthChecker::watch(const std::set<Check>& checks) {
  if (std::erase_if(checks_, [&](const auto& entry) { return !checks.contains(entry.first); }) != 0)
    changed_ = true;
  for (const Check& check : checks) checks_.try_emplace(check);
}

bool HealthChecker::step(std::chrono::milliseconds patience, int wakeup) {
  using Entry = decltype(checks_)::value_type;
  const Clock::time_point now = Clock::now();
  Clock::time_point until = now + patience;
  std::vector<Entry*> running;
  std::vector<Entry*> due;
  for (Entry& entry : checks_) {
    if (entry.second.socket) {
      running.push_back(&entry);
    } else if (entry.second.due <= now) {
      due.push_back(&entry);
    } else {
      until = std::min(until, entry.second.due);
    }
  }
  // The longest overdue go first, so that backends which time out cannot starve the others.
  std::sort(due.begin(), due.end(), [](Entry* a, Entry* b) { return a->second.due < b->second.due; });
  for (Entry* entry : due) {
    if (running.size() == kMostChecksAtOnce) break;
    begin(entry->first, entry->second);
    if (entry->second.socket) running.push_back(entry);
    until = std::min(until, entry->second.due);
  }

  std::vector<pollfd> waits;
  for (const Entry* entry : running) {
    const Progress& progress = entry->second;
    const bool writes = !progress.connected || !progress.unsent.empty();
    waits.push_back({.fd = progress.socket.get(), .events = static_cast<short>(writes ? POLLOUT : POLLIN)});
    until = std::min(until, progress.due);
  }
  waits.push_back({.fd = wakeup, .events = POLLIN});
  poll(waits.data(), waits.size(), changed_ ? 0 : static_cast<int>(time_left(until).count()));

  for (size_t i = 0; i < running.size(); ++i) {
    auto& [check, progress] = *running[i];
    if (waits[i].revents != 0) advance(check, progress);
    // One that has only just connected may have waited for this thread, and gets another turn.
    const bool just_connected = (waits[i].revents & POLLOUT) != 0;
    if (progress.socket && !just_connected && Clock::now() >= progress.due)
      conclude(check, progress,
               progress.received.empty() ? "timed out" : judge_reply(progress.received, check.how));
  }
  return std::exchange(changed_, false);
}

void HealthChecker::begin(const Check& check, Progress& progress) {
  progress.began = Clock::now();
  progress.due = progress.began + std::chrono::milliseconds(check.how.timeout_ms);
  progress.connected = false;
  progress.received.clear();
  progress.unsent = check.how.http ? http_request(check) : "";
  progress.socket = UniqueFd(
      socket(check.address.ipv6 ? AF_INET6 : AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (progress.socket && (connect_to_backend(progress.socket.get(), check) == 0 || errno == EINPROGRESS))
    return;
  // This host's own shortage says nothing of the backend.
  if (errno == EMFILE || errno == ENFILE || errno == ENOMEM || errno == ENOBUFS) {
    progress.socket = UniqueFd();
    return;
  }
  conclude(check, progress, errno_text(errno));
}

void HealthChecker::advance(const Check& check, Progress& progress) {
  const int fd = progress.socket.get();
  if (!progress.connected) {
    int error = 0;
    socklen_t size = sizeof error;
    getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &size);
    if (error != 0) return conclude(check, progress, errno_text(error));
    if (!check.how.http) return conclude(check, progress, "");
    progress.connected = true;
  }
  if (!progress.unsent.empty()) {
    const ssize_t sent = send(fd, progress.unsent.data(), progress.unsent.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno != EAGAIN) return conclude(check, progress, errno_text(errno));
    progress.unsent.erase(0, std::max<ssize_t>(sent, 0));
    return;
  }
  // Reading to the end spares the backend a reset, which it would log.
  char part[4096];
  const ssize_t size = recv(fd, part, sizeof part, 0);
  if (size < 0 && errno == EAGAIN) return;
  if (size < 0 && progress.received.empty()) return conclude(check, progress, errno_text(errno));
  progress.received.append(part, std::max<ssize_t>(size, 0));
  if (size <= 0 || progress.received.size() >= kMostReplyBytes)
    conclude(check, progress, judge_reply(progress.received, check.how));
}

void HealthChecker::conclude(const Check& check, Progress& progress, const std::string& failure) {
  progress.socket = UniqueFd();
  progress.received = std::string();
  progress.due = progress.began + std::chrono::milliseconds(check.how.interval_ms);

  const bool passed = failure.empty();
  const std::optional<Health> before = progress.health;
  Health next{before ? before->up : passed, failure};
  progress.contrary = passed == next.up ? 0 : progress.contrary + 1;
  if (progress.contrary >= (passed ? check.how.rise : check.how.fall)) {
    next.up = passed;
    progress.contrary = 0;
  }
  progress.health = next;
  changed_ = changed_ || before != next;
  if (next.up != (!before || before->up))
    log_(fmt::format("backend {} is {}", endpoint_text(check), next.up ? "up" : "down: " + failure));
}

std::map<Check, Health> HealthChecker::results() const {
  std::map<Check, Health> known;
  for (const auto& [check, progress] : checks_) {
    if (progress.health) known.emplace_hint(known.end(), check, *progress.health);
  }
  return known;
}

}  // namespace weir::balance
