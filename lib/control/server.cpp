#include "weir/control/server.h"

#include <fmt/core.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <list>

#include "weir/control/connection.h"
#include "weir/control/dispatcher.h"

namespace weir {

using control::Connection;

// Moves requests and replies between the clients and the Dispatcher, within the limits.
class Server::Loop {
 public:
  Loop(ControlSocket socket, Policy& policy, Config config, ServerHooks hooks, ServerLimits limits);

  void run();
  void signal(std::atomic<bool>& flag) noexcept;
  std::string summary() { return dispatcher_.summary(); }

  std::atomic<bool> stop_wanted = false;
  std::atomic<bool> reload_wanted = false;
  static_assert(std::atomic<bool>::is_always_lock_free, "signal handlers set these");

 private:
  using State = Connection::State;

  bool watch(int operation, int fd, uint32_t events, void* owner) noexcept;
  void handle(const epoll_event& event) noexcept;
  void accept_client() noexcept;
  void receive(Connection& client) noexcept;
  void answer(Connection& client) noexcept;
  void answer_waiting() noexcept;
  void answer_deferred() noexcept;
  void update_watches() noexcept;
  control::ClientCounts count_clients(const Connection* asking) const noexcept;
  void make_room_for_request(const Connection& asking, size_t cost);
  void make_room_for_reply() noexcept;
  template <class Filter>
  Connection* longest_stuck(Filter filter) noexcept;

  ControlSocket socket_;
  const ServerLimits limits_;
  int monitors_fd_;  // -1 if there are none
  control::Dispatcher dispatcher_;
  UniqueFd epoll_{epoll_create1(EPOLL_CLOEXEC)};
  UniqueFd wakeup_{eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)};
  std::list<Connection> clients_;
  Connection::Time now_;
  std::optional<Connection::Time> accept_again_at_;
  const Connection::MakeRoom make_room_ = [this](const Connection& asking, size_t cost) {
    make_room_for_request(asking, cost);
  };
};

Server::Loop::Loop(ControlSocket socket, Policy& policy, Config config, ServerHooks hooks,
                   ServerLimits limits)
    : socket_(std::move(socket)),
      limits_(limits),
      monitors_fd_(hooks.monitors ? hooks.monitors->wakeup_fd() : -1),
      dispatcher_(policy, std::move(config), socket_, std::move(hooks), limits) {
  if (!epoll_ || !wakeup_ || !watch(EPOLL_CTL_ADD, wakeup_.get(), EPOLLIN, &wakeup_) ||
      !watch(EPOLL_CTL_ADD, socket_.fd(), EPOLLIN, &socket_) ||
      (monitors_fd_ >= 0 && !watch(EPOLL_CTL_ADD, monitors_fd_, EPOLLIN, &monitors_fd_))) {
    throw_errno("cannot watch the control socket");
  }
}

bool Server::Loop::watch(int operation, int fd, uint32_t events, void* owner) noexcept {
  epoll_event event{.events = events, .data = {.ptr = owner}};
  return epoll_ctl(epoll_.get(), operation, fd, &event) == 0;
}

void Server::Loop::signal(std::atomic<bool>& flag) noexcept {
  const int saved_errno = errno;
  flag = true;
  eventfd_write(wakeup_.get(), 1);
  errno = saved_errno;
}

void Server::Loop::run() {
  using std::chrono::milliseconds;
  while (!stop_wanted.exchange(false)) {
    if (reload_wanted.exchange(false)) dispatcher_.request_reload();
    milliseconds wait = std::min(dispatcher_.keep_house(count_clients(nullptr)),
                                 milliseconds(accept_again_at_ ? 100 : 60'000));
    update_watches();
    for (const Connection& client : clients_) {
      if (client.has_read_ahead()) wait = {};
      if (client.state() == State::Ready)
        wait = std::min(wait, milliseconds(client.caller.wait || dispatcher_.congested() ? 1 : 0));
    }

    epoll_event events[64];
    const int count = epoll_wait(epoll_.get(), events, std::size(events), static_cast<int>(wait.count()));
    if (count < 0 && errno != EINTR) throw_errno("cannot wait for the control socket");
    now_ = std::chrono::steady_clock::now();
    for (int i = 0; i < count; ++i) handle(events[i]);
    for (Connection& client : clients_) {
      if (client.has_read_ahead()) receive(client);
    }
    answer_waiting();
  }
  dispatcher_.finish();
  answer_deferred();
  for (Connection& client : clients_)
    client.hang_up(wire::Status::Failed, "weir is shutting down; nothing was changed");
  update_watches();
}

void Server::Loop::handle(const epoll_event& event) noexcept {
  if (event.data.ptr == &socket_) return accept_client();
  if (event.data.ptr == &wakeup_ || event.data.ptr == &monitors_fd_) {
    eventfd_t ignored = 0;
    eventfd_read(event.data.ptr == &wakeup_ ? wakeup_.get() : monitors_fd_, &ignored);
    return;
  }
  Connection& client = *static_cast<Connection*>(event.data.ptr);
  if (client.state() == State::Receiving) {
    receive(client);
  } else if (client.state() == State::Replying) {
    client.send_reply(now_);
  } else if ((event.events & (EPOLLHUP | EPOLLERR)) != 0) {
    client.close();  // it gave up while its batch was held back
  }
}

void Server::Loop::accept_client() noexcept {
  UniqueFd accepted(accept4(socket_.fd(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
  if (!accepted) {
    if (errno == EAGAIN || errno == EINTR || errno == ECONNABORTED) return;
    // Out of descriptors or memory. The listener stays readable, so waiting on it would spin.
    accept_again_at_ = now_ + std::chrono::milliseconds(100);
    watch(EPOLL_CTL_MOD, socket_.fd(), 0, &socket_);
    return;
  }
  // Turning the newcomer away would let a controller that leaks connections lock the operator out.
  const auto is_open = [](const Connection& other) { return other.state() != State::Closed; };
  if (static_cast<size_t>(std::count_if(clients_.begin(), clients_.end(), is_open)) >=
      std::max<size_t>(limits_.clients, 1)) {
    longest_stuck(is_open)->hang_up(wire::Status::Failed,
                                    "weir has too many clients, and this one was idle longest");
  }
  Connection client(std::move(accepted), now_);
  try {
    Connection& kept = clients_.emplace_back(std::move(client));
    kept.watched_events = EPOLLIN;
    kept.caller.peer = control::Peer::of(kept.fd());
    if (!watch(EPOLL_CTL_ADD, kept.fd(), EPOLLIN, &kept))
      kept.hang_up(wire::Status::Failed, control::kOutOfMemory);
  } catch (const std::bad_alloc&) {
    client.hang_up(wire::Status::Failed,
                   control::kOutOfMemory);  // NOLINT(bugprone-use-after-move): it was not
  }
}

void Server::Loop::receive(Connection& client) noexcept {
  try {
    client.receive(now_, make_room_);
  } catch (const InputError& error) {
    client.hang_up(wire::Status::BadInput, error.what());
  } catch (const Error& error) {
    client.hang_up(wire::Status::Failed, error.what());
  } catch (const std::bad_alloc&) {
    client.hang_up(wire::Status::Failed, control::kOutOfMemory);
  }
  if (client.state() != State::Ready) return;
  client.caller.wait = dispatcher_.begin_wait(client.request());
  if (!client.caller.wait && !dispatcher_.commits(client.request())) answer(client);
}

void Server::Loop::answer_deferred() noexcept {
  for (Connection& client : clients_) {
    if (client.state() == State::Ready && client.caller.wait && dispatcher_.is_over(*client.caller.wait))
      answer(client);
  }
}

// One commit a turn, the oldest first: timers, upkeep and other clients get their turn in between.
void Server::Loop::answer_waiting() noexcept {
  answer_deferred();
  Connection* oldest = longest_stuck(
      [](const Connection& client) { return client.state() == State::Ready && !client.caller.wait; });
  if (oldest != nullptr && !dispatcher_.congested()) answer(*oldest);
}

control::ClientCounts Server::Loop::count_clients(const Connection* asking) const noexcept {
  control::ClientCounts counts;
  for (const Connection& other : clients_) {
    counts.connected += other.state() != State::Closed;
    counts.waiting += other.state() == State::Ready && !other.caller.wait && &other != asking;
  }
  return counts;
}

void Server::Loop::answer(Connection& client) noexcept {
  make_room_for_reply();

  try {
    dispatcher_.answer(client.request(), count_clients(&client), client.caller, client.reply());
  } catch (const std::bad_alloc&) {
    return client.hang_up(wire::Status::Failed, control::kOutOfMemory);
  }
  client.send_reply(std::chrono::steady_clock::now());
}

void Server::Loop::update_watches() noexcept {
  if (accept_again_at_ && *accept_again_at_ <= now_) {
    accept_again_at_.reset();
    watch(EPOLL_CTL_MOD, socket_.fd(), EPOLLIN, &socket_);
  }
  clients_.remove_if([this](Connection& client) {
    const uint32_t events = client.state() == State::Receiving  ? uint32_t{EPOLLIN}
                            : client.state() == State::Replying ? uint32_t{EPOLLOUT}
                                                                : 0;
    if (client.state() != State::Closed && (std::exchange(client.watched_events, events) == events ||
                                            watch(EPOLL_CTL_MOD, client.fd(), events, &client))) {
      return false;
    }
    watch(EPOLL_CTL_DEL, client.fd(), 0, nullptr);
    return true;
  });
}

template <class Filter>
Connection* Server::Loop::longest_stuck(Filter filter) noexcept {
  Connection* found = nullptr;
  for (Connection& client : clients_) {
    if (filter(client) && (found == nullptr || client.last_progress() < found->last_progress()))
      found = &client;
  }
  return found;
}

void Server::Loop::make_room_for_request(const Connection& asking, size_t cost) {
  constexpr size_t kAlwaysAllowed = 4096;  // so that status gets through whatever others hold
  if (cost <= kAlwaysAllowed) return;
  if (cost > limits_.request_bytes) {
    throw InputError(fmt::format("the request needs over {} MiB in the daemon; split it. Nothing was changed",
                                 limits_.request_bytes >> 20));
  }
  size_t total = cost;
  for (const Connection& other : clients_) total += &other == &asking ? 0 : other.request().cost;
  while (total > limits_.request_bytes) {
    Connection* stalled = longest_stuck([&](const Connection& other) {
      return &other != &asking && other.state() == State::Receiving && other.request().cost != 0 &&
             now_ - other.last_progress() >= limits_.stall;
    });
    if (stalled == nullptr)
      throw Error("other clients' requests fill the daemon's buffers; try again. Nothing was changed");
    total -= stalled->request().cost;
    stalled->hang_up(wire::Status::Failed,
                     "the request stalled, and another needed its memory; nothing was changed");
  }
}

void Server::Loop::make_room_for_reply() noexcept {
  size_t total = 0;
  for (const Connection& client : clients_) total += client.reply_bytes();
  while (total > limits_.reply_bytes) {
    Connection* deaf = longest_stuck([](const Connection& client) { return client.reply_bytes() != 0; });
    total -= deaf->reply_bytes();
    deaf->close();
  }
}

Server::Server(ControlSocket socket, Policy& policy, Config config, ServerHooks hooks, ServerLimits limits)
    : loop_(std::make_unique<Loop>(std::move(socket), policy, std::move(config), std::move(hooks), limits)) {}

Server::~Server() = default;

void Server::run() { loop_->run(); }
void Server::stop() noexcept { loop_->signal(loop_->stop_wanted); }
void Server::request_reload() noexcept { loop_->signal(loop_->reload_wanted); }
std::string Server::summary() { return loop_->summary(); }

}  // namespace weir
