#include "weir/modules/flowspec/receiver/receiver.h"

#include <fmt/core.h>
#include <poll.h>
#include <sys/socket.h>

#include <cerrno>

#include "weir/base/duration.h"

namespace weir::flowspec {

Receiver::Receiver(const Settings& settings, control::EventLog::Sink log)
    : settings_(settings),
      events_(std::move(log)),
      log_([this](const std::string& line) { events_.notice(line); }),
      listener_(settings.listener),
      table_(settings.table, log_),
      keeper_(settings.keeper, table_, log_),
      announcer_(settings.announcer, log_) {}

void Receiver::run(int stop) {
  log_("waiting for an iBGP session on " + local().text());
  for (;;) {
    const Time due = keep_house();
    const short events = session_ && !session_->outbox().empty() ? POLLIN | POLLOUT : POLLIN;
    pollfd watched[] = {{stop, POLLIN, 0}, {listener_.fd(), POLLIN, 0}, {socket_.get(), events, 0}};
    if (poll(watched, std::size(watched), static_cast<int>(time_left(due).count())) < 0 && errno != EINTR)
      throw_errno("cannot wait for the peer");
    if (watched[0].revents != 0) break;
    // First, since a peer that has restarted may be calling again.
    if (session_) serve_session();
    if (watched[1].revents != 0) accept_caller();
  }
  if (session_) end_session(BgpError(Fault::Shutdown, "`weir flowspec` is stopping"));
  keep_house();
  events_.sum_up(true);
}

Time Receiver::keep_house() {
  constexpr std::chrono::milliseconds kLongestSleep{250};
  const Time now = Clock::now();
  table_.sweep(now >= settled_at_ ? Time::max() : now);
  if (settings_.announcer.is_on() && session_ && session_->is_established()) announce(now);
  const Time due = keeper_.keep(status_);
  if (session_ && session_->is_established() && session_->peer().route_refresh &&
      table_.wants_routes_again()) {
    for (const Family family : session_->families()) {
      if (family.safi == Safi::Flow) session_->send(make_route_refresh(family));
    }
  }
  events_.sum_up();
  return std::min(due, now + kLongestSleep);
}

void Receiver::announce(Time now) {
  constexpr std::chrono::milliseconds kObservePause{200};
  if (now < observe_at_) return;
  observe_at_ = now + kObservePause;
  try {
    if (const auto attacks = keeper_.ask("attacks", {{"format", "json"}, {"active", "1"}}))
      announcer_.observe(*attacks, now);
  } catch (const InputError& error) {
    log_(fmt::format("cannot read weir's list of attacks: {}", error.what()));
  }
  session_->send(announcer_.updates(session_->families(), now));
  status_.announced = announcer_.text();
}

void Receiver::accept_caller() {
  std::optional<Listener::Caller> caller = listener_.accept();
  if (!caller) return;
  if (caller->refusal.empty() && session_ && session_->is_established())
    caller->refusal = "there is a session already";
  if (!caller->refusal.empty()) {
    log_(fmt::format("refused a connection from {}: {}", caller->address, caller->refusal));
    const Bytes notification = BgpError(Fault::Rejected, caller->refusal).notification();
    send(caller->socket.get(), notification.data(), notification.size(), MSG_NOSIGNAL);
    return;
  }
  socket_ = std::move(caller->socket);
  caller_ = caller->address;
  session_.emplace(settings_.session,
                   Session::Hooks{.established = [this] { begin_session(); },
                                  .update = [this](const Update& update,
                                                   ByteView message) { take_update(update, message); },
                                  .refresh = [this](Family family) { announcer_.send_again(family); }},
                   Clock::now());
}

// All that has arrived goes into one transaction, so the slower the daemon is, the larger they grow.
void Receiver::serve_session() {
  constexpr size_t kMostBytesAtOnce = size_t{4} << 20;
  try {
    char buffer[65536];
    for (size_t taken = 0; taken < kMostBytesAtOnce;) {
      const ssize_t size = recv(socket_.get(), buffer, sizeof buffer, 0);
      if (size < 0 && (errno == EAGAIN || errno == EINTR)) break;
      if (size < 0) throw_errno("cannot read from the peer");
      if (size == 0) throw Error("the peer closed the connection");
      session_->receive({buffer, static_cast<size_t>(size)}, Clock::now());
      taken += size;
    }
    session_->keep_time(Clock::now());
    flush_session();
  } catch (const Error& error) {
    end_session(error);
  }
}

// A failure shows in the next read.
void Receiver::flush_session() {
  Bytes& outbox = session_->outbox();
  if (outbox.empty()) return;
  const ssize_t sent = send(socket_.get(), outbox.data(), outbox.size(), MSG_NOSIGNAL);
  if (sent > 0) outbox.erase(0, sent);
}

void Receiver::end_session(const Error& error) {
  std::string line =
      fmt::format("the {} with {} has ended: {}", session_->is_established() ? "session" : "connection",
                  caller_, error.what());
  if (const auto* own = dynamic_cast<const BgpError*>(&error)) {
    const ByteView message = session_->message_in_hand();
    if (!message.empty()) line += "; the message was " + hex_text(message);
    if (!message.empty() && static_cast<MessageType>(message[kHeaderBytes - 1]) == MessageType::Update)
      ++status_.damaged_updates;
    session_->send(own->notification());
    flush_session();
  }
  if (session_->is_established()) {
    table_.make_stale(Clock::now() + settings_.keeper.keep);
    line += "; its routes stay for " + print_duration(settings_.keeper.keep);
  }
  log_(line);
  session_.reset();
  socket_ = UniqueFd();
  status_.peer.clear();
  status_.announced.clear();
  announcer_.forget_peer();
  settled_at_ = Time::max();
}

void Receiver::begin_session() {
  status_.peer = fmt::format("{} in AS {}", caller_, session_->peer().as);
  log_("a session with " + status_.peer + " is established");
  awaited_.clear();
  for (const Family family : session_->families()) {
    if (family.safi == Safi::Flow) awaited_.insert(family.afi);
    session_->send(make_end_of_rib(family));
  }
}

void Receiver::take_update(const Update& update, ByteView message) {
  if (!update.damage.empty()) {
    ++status_.damaged_updates;
    log_(fmt::format("a damaged UPDATE, which withdraws {}: {}; the message was {}",
                     control::count_of(update.withdrawn.size(), "route"), update.damage, hex_text(message)));
  }
  for (const Nlri& nlri : update.withdrawn) table_.withdraw(nlri);
  bool is_catching_up = update.end_of_rib && awaited_.erase(*update.end_of_rib) != 0;
  for (const Nlri& nlri : update.announced) is_catching_up |= table_.announce({nlri, update.actions});
  if (is_catching_up && awaited_.empty()) settled_at_ = Clock::now() + settings_.settle;
}

}  // namespace weir::flowspec
