#include "weir/control/event_log.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/socket.h>

#include <algorithm>
#include <cstdio>

#include "weir/base/duration.h"
#include "weir/base/text.h"
#include "weir/base/unique_fd.h"

namespace weir::control {
namespace {

constexpr int kLinesAtOnce = 200;
constexpr std::chrono::milliseconds kTimePerLine{200};
constexpr std::chrono::seconds kSumUpAfter{1};

// Empty if the process has gone.
std::string program_name(pid_t pid) {
  const UniqueFd file(open(fmt::format("/proc/{}/comm", pid).c_str(), O_RDONLY | O_CLOEXEC));
  char name[32];
  const ssize_t size = file ? read(file.get(), name, sizeof name) : 0;
  return size > 1 ? " " + quote_for_message({name, static_cast<size_t>(size - 1)}) : "";
}

// Rounded up, so that a rule for 1h is not logged as one for 59m59s.
std::string describe_lifetime(Deadline expires) {
  const std::chrono::milliseconds left = time_left(expires);
  return " for " + print_duration(left.count() < 1000 ? left : std::chrono::ceil<std::chrono::seconds>(left));
}

std::string describe_change(const Change& change) {
  constexpr std::string_view kVerbs[] = {"add", "replace", "put", "del", "del"};
  const RuleSpec& rule = change.rule;
  return fmt::format("{} {}/{}{}", kVerbs[static_cast<size_t>(change.kind)], yaml_scalar(change.stage),
                     yaml_scalar(rule.name.substr(0, kMaxNameBytes)),
                     rule.expires == Deadline() ? "" : describe_lifetime(rule.expires));
}

}  // namespace

Peer Peer::of(int socket) noexcept {
  ucred credentials{};
  socklen_t size = sizeof credentials;
  if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &credentials, &size) != 0) return {};
  return {credentials.uid, credentials.pid};
}

std::string count_of(size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string on_one_line(std::string text) {
  std::replace_if(
      text.begin(), text.end(), [](unsigned char c) { return c < ' '; }, ' ');
  return text;
}

bool EventLog::Allowance::take() {
  const Deadline now = std::chrono::steady_clock::now();
  if (full_at - now >= kLinesAtOnce * kTimePerLine) return false;
  full_at = std::max(full_at, now) + kTimePerLine;
  return true;
}

std::string EventLog::Sum::text() const {
  return fmt::format("{} added, {} put or replaced, {} deleted", count_of(added, "rule"), replaced, deleted) +
         (others == 0 ? "" : ", " + count_of(others, "other change"));
}

std::string EventLog::who() const {
  return peer_ ? fmt::format("uid {} pid {}{}", peer_->uid, peer_->pid, program_name(peer_->pid)) : "weir";
}

void EventLog::write(std::string line) const {
  line = on_one_line(std::move(line));
  if (sink_) return sink_(line);
  std::fprintf(stderr, "weir: %s\n", line.c_str());
}

void EventLog::rules_changed(Version version, std::span<const Change> changes) noexcept {
  Sum sum{.last = version};
  for (const Change& change : changes) {
    sum.added += change.kind == Change::Kind::Add;
    sum.deleted += change.kind >= Change::Kind::Delete;
  }
  sum.replaced = changes.size() - sum.added - sum.deleted;
  const auto describe = [&] {
    constexpr size_t kMostNamed = 3;
    std::string text;
    for (const Change& change : changes.first(std::min(changes.size(), kMostNamed)))
      text.append(text.empty() ? "" : ", ").append(describe_change(change));
    return changes.size() <= kMostNamed ? text : fmt::format("{}, ...; in all {}", text, sum.text());
  };
  record(sum, std::cref(describe));
}

void EventLog::changed(Version version, const std::function<std::string()>& describe) noexcept {
  record({.others = 1, .last = version}, describe);
}

void EventLog::record(const Sum& change, const std::function<std::string()>& describe) noexcept {
  try {
    if (sums_.empty() && changes_allowed_.take())
      return write(fmt::format("change: {} (version {}, by {})", describe(), change.last, who()));
    Sum& sum = sums_[peer_ ? std::optional(peer_->uid) : std::nullopt];
    if (sum.commits++ == 0) sum.first = change.last;
    sum.last = change.last;
    sum.added += change.added;
    sum.replaced += change.replaced;
    sum.deleted += change.deleted;
    sum.others += change.others;
    sum.last_pid = peer_ ? peer_->pid : 0;
    if (!sum_up_at_) sum_up_at_ = std::chrono::steady_clock::now() + kSumUpAfter;
  } catch (const std::exception&) {
    // Out of memory. The change has been made all the same.
  }
}

void EventLog::event(Version version, std::string_view line) noexcept {
  const auto describe = [&] { return fmt::format("{} (version {}, by {})", line, version, who()); };
  write_event(std::cref(describe));
}

void EventLog::notice(std::string_view line) noexcept {
  const auto describe = [&] { return std::string(line); };
  write_event(std::cref(describe));
}

void EventLog::write_event(const std::function<std::string()>& describe) noexcept {
  try {
    if (events_left_out_ == 0 && events_allowed_.take()) return write(describe());
    ++events_left_out_;
    if (!sum_up_at_) sum_up_at_ = std::chrono::steady_clock::now() + kSumUpAfter;
    last_left_out_ = describe();
  } catch (const std::exception&) {
    // Out of memory, and status still shows the last event.
  }
}

std::optional<Deadline> EventLog::sum_up(bool now) noexcept {
  if (!sum_up_at_ || (!now && *sum_up_at_ > std::chrono::steady_clock::now())) return sum_up_at_;
  try {
    for (; !sums_.empty(); sums_.erase(sums_.begin())) {
      const auto& [uid, sum] = *sums_.begin();
      write(fmt::format("change: {} summed up: {} (versions {} to {}, by {})",
                        count_of(sum.commits, "commit"), sum.text(), sum.first, sum.last,
                        uid ? fmt::format("uid {}, last pid {}", *uid, sum.last_pid) : "weir"));
    }
    if (events_left_out_ != 0)
      write(fmt::format("{} summed up; the last: {}", count_of(events_left_out_, "event"), last_left_out_));
    events_left_out_ = 0;
    sum_up_at_.reset();
  } catch (const std::exception&) {
    sum_up_at_ = std::chrono::steady_clock::now() + kSumUpAfter;
  }
  return sum_up_at_;
}

}  // namespace weir::control
