#include "weir/client/client.h"

#include <fmt/core.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <optional>
#include <system_error>

#include "weir/client/wire.h"

namespace weir::client {

struct Client::Reply {
  std::optional<wire::Status> status;
  std::string message;
  Result result;
  Answer answer;
  bool daemon_saves = false;

  void read(const wire::Record& record) {
    wire::Reader body(record.body);
    switch (record.tag) {
      case wire::Tag::Done:
        status = body.number<wire::Status>();
        result.version = body.number<uint64_t>();
        message = body.rest();
        break;
      case wire::Tag::ChangeError:
        result.errors.push_back({body.number<uint32_t>(),
                                 {body.number<uint32_t>(), body.number<uint32_t>()},
                                 std::string(body.rest())});
        break;
      case wire::Tag::Output:
        answer.output += record.body;
        break;
      case wire::Tag::Note:
        answer.notes.emplace_back(record.body);
        break;
      case wire::Tag::Saves:
        daemon_saves = true;
        break;
      default:  // a newer daemon may say more
        break;
    }
  }

  void require_ok() const {
    if (status == wire::Status::BadInput) throw InputError(message);
    if (status != wire::Status::Ok) throw Error(message);
  }
};

namespace {

constexpr const char* kSilentDaemon = "the daemon did not answer in time";

std::string describe_connect_failure(int cause) {
  std::string text = std::generic_category().message(cause);
  if (cause == ENOENT || cause == ECONNREFUSED) return text + "; is weir running, with this control socket?";
  if (cause == EACCES)
    return text + "; run as weir's user, or join the group that its `control: {group}` names";
  return cause == EAGAIN ? kSilentDaemon : text;
}

}  // namespace

Client::Client(const std::filesystem::path& socket, std::chrono::milliseconds timeout)
    : path_(socket),
      socket_(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)),
      timeout_ms_(timeout.count() <= 0 ? -1 : static_cast<int>(std::min<int64_t>(timeout.count(), INT_MAX))) {
  if (!socket_) throw_errno("cannot make a socket");
  const timeval limit{timeout.count() / 1000, timeout.count() % 1000 * 1000};
  if (timeout_ms_ > 0 && setsockopt(socket_.get(), SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit) != 0) {
    throw_errno("cannot set the socket's timeout");
  }
  const sockaddr_un address = wire::socket_address(socket);
  while (connect(socket_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    const int cause = errno;
    if (cause != EINTR)
      throw Error(fmt::format("cannot connect to {}: {}", path_, describe_connect_failure(cause)));
  }
}

Result Client::commit(const Batch& batch) { return finish(batch, 0); }
Result Client::check(const Batch& batch) { return finish(batch, wire::kDryRun); }

void Client::send_part(const Batch& batch) {
  in_transaction_ = in_transaction_ || !batch.empty();
  if (batch.empty() || send(batch.bytes(), {})) return;
  receive().require_ok();
  fail("the daemon closed the connection");
}

Result Client::finish(const Batch& batch, uint8_t flags) {
  char last_frame[sizeof(wire::FrameHeader)];
  wire::put(last_frame, wire::FrameHeader{.flags = flags});
  in_transaction_ = false;
  send(batch.bytes(), {last_frame, sizeof last_frame});
  Reply reply = receive();
  if (reply.result.ok()) reply.require_ok();
  if (reply.result.ok() && flags == 0 && reply.daemon_saves && waits_until_saved_) wait_until_saved();
  reply.result.notes = std::move(reply.answer.notes);
  return std::move(reply.result);
}

Answer Client::command(std::string_view name, const Arguments& arguments) {
  if (in_transaction_) throw InputError("a command cannot run between send_part and commit");
  Bytes request;
  wire::MessageWriter writer(request, wire::Type::Command);
  writer.record(wire::Tag::Command, name.substr(0, wire::kMaxShortText));
  for (const auto& [key, value] : arguments) {
    if (key.size() > wire::kMaxShortText) throw InputError("an argument's name is longer than 255 bytes");
    writer.pieces(wire::Tag::Argument, Bytes(1, static_cast<char>(key.size())).append(key), value);
  }
  send(request, {});
  Reply reply = receive();
  reply.require_ok();
  const auto is_dry_run = [](const auto& argument) {
    return argument.first == "dry_run" && argument.second == "1";
  };
  if (reply.daemon_saves && waits_until_saved_ &&
      std::none_of(arguments.begin(), arguments.end(), is_dry_run))
    wait_until_saved();
  return std::move(reply.answer);
}

void Client::wait_until_saved() {
  try {
    command("sync");
  } catch (const InputError&) {
    throw;
  } catch (const Error& error) {
    throw Error(fmt::format("the change was put in force, but is NOT SAVED: {}", error.what()));
  }
}

// False if the daemon has hung up, in which case its reason may be waiting to be read.
bool Client::send(ByteView first, ByteView second) {
  if (!socket_) fail("the connection has failed earlier");
  while (!first.empty() || !second.empty()) {
    iovec parts[] = {{const_cast<char*>(first.data()), first.size()},
                     {const_cast<char*>(second.data()), second.size()}};
    const msghdr message{.msg_iov = parts, .msg_iovlen = std::size(parts)};
    const ssize_t sent = sendmsg(socket_.get(), &message, MSG_NOSIGNAL);
    if (sent >= 0) {
      const size_t of_first = std::min<size_t>(sent, first.size());
      first.remove_prefix(of_first);
      second.remove_prefix(sent - of_first);
    } else if (errno == EPIPE || errno == ECONNRESET) {
      return false;
    } else if (errno != EINTR) {
      fail(errno == EAGAIN ? kSilentDaemon : std::generic_category().message(errno));
    }
  }
  return true;
}

Client::Reply Client::receive() {
  // Whatever goes wrong halfway, the rest of this reply must never pass for the next one.
  try {
    Reply reply;
    wire::FrameHeader header;
    do {
      header = load_unaligned<wire::FrameHeader>(receive_bytes(sizeof header).data());
      wire::require_readable(header);
      for (wire::Reader records(receive_bytes(header.size)); !records.empty();) reply.read(records.record());
    } while ((header.flags & wire::kMore) != 0);
    if (header.type != wire::Type::Reply || !reply.status) throw InputError("it has no status");
    if ((header.flags & wire::kClosing) != 0) socket_ = {};
    return reply;
  } catch (const InputError& error) {
    fail(fmt::format("the daemon's reply is damaged: {}", error.what()));
  } catch (...) {
    socket_ = {};
    throw;
  }
}

// The view lasts until the next call.
ByteView Client::receive_bytes(size_t size) {
  constexpr size_t kLeastInbox = 4096;
  if (inbox_end_ - inbox_start_ < size) {
    std::memmove(inbox_.data(), inbox_.data() + inbox_start_, inbox_end_ - inbox_start_);
    inbox_end_ -= std::exchange(inbox_start_, 0);
    inbox_.resize(std::max({inbox_.size(), size, kLeastInbox}));
  }
  while (inbox_end_ - inbox_start_ < size) {
    await_input();
    const ssize_t got = recv(socket_.get(), &inbox_[inbox_end_], inbox_.size() - inbox_end_, 0);
    if (got > 0) {
      inbox_end_ += got;
    } else if (got == 0 || errno == ECONNRESET) {
      fail("the daemon closed the connection before it answered");
    } else if (errno != EINTR) {
      fail(std::generic_category().message(errno));
    }
  }
  inbox_start_ += size;
  return {&inbox_[inbox_start_ - size], size};
}

// A thread that sleeps in recv is also woken whenever the daemon takes a piece of the request.
void Client::await_input() {
  pollfd waiting{.fd = socket_.get(), .events = POLLIN};
  for (int ready = 0; (ready = poll(&waiting, 1, timeout_ms_)) <= 0;) {
    if (ready == 0) fail(kSilentDaemon);
    if (errno != EINTR) fail(std::generic_category().message(errno));
  }
}

void Client::fail(std::string_view what) {
  socket_ = {};
  throw Error(fmt::format("{}: {}", path_, what));
}

}  // namespace weir::client
