#include "weir/control/connection.h"

#include <fmt/core.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include <algorithm>
#include <cerrno>

#include "weir/base/error.h"
#include "weir/pipeline/spec.h"

namespace weir::control {

void Connection::receive(Time now, const MakeRoom& make_room) {
  constexpr unsigned kReadsPerTurn = 16;
  for (unsigned reads = 0; state_ == State::Receiving;) {
    if (in_frame_ && missing_ == 0) {
      end_frame(make_room);
    } else if (!in_frame_ && header_bytes_ == sizeof header_) {
      start_frame(make_room);
    } else if (++reads <= kReadsPerTurn && read_some()) {
      last_progress_ = now;
    } else {
      return;
    }
  }
}

// One system call fills the rest of this frame in place and fetches the next one's header.
bool Connection::read_some() {
  iovec parts[] = {{nullptr, 0},
                   {reinterpret_cast<char*>(&header_) + header_bytes_, sizeof header_ - header_bytes_}};
  if (in_frame_)
    parts[0] = {request_.frames.back().data.get() + request_.frames.back().size - missing_, missing_};
  const ssize_t got = readv(socket_.get(), parts, std::size(parts));
  if (got > 0) {
    const size_t of_frame = std::min<size_t>(got, missing_);
    missing_ -= of_frame;
    header_bytes_ += got - of_frame;
    return true;
  }
  if (got == 0 && (header_bytes_ > 0 || !request_.frames.empty())) throw InputError("the message is cut off");
  if (got == 0 || (errno != EAGAIN && errno != EINTR)) close();
  return false;
}

void Connection::start_frame(const MakeRoom& make_room) {
  wire::require_readable(header_);
  if (header_.type != wire::Type::Batch && header_.type != wire::Type::Command) {
    throw InputError(fmt::format("the message has the unknown type {}", static_cast<unsigned>(header_.type)));
  }
  if (!request_.frames.empty() && header_.type != request_.type) {
    throw InputError("the frames of one message differ in type");
  }
  const unsigned known_flags = wire::kMore | (header_.type == wire::Type::Batch ? wire::kDryRun : 0);
  if ((header_.flags & ~known_flags) != 0) {
    throw InputError(fmt::format("the message has the unknown flags {:#x}", header_.flags & ~known_flags));
  }
  constexpr size_t kFrameOverhead = 64;
  grow_cost(header_.size + kFrameOverhead, make_room);
  request_.frames.push_back({std::make_unique_for_overwrite<char[]>(header_.size), header_.size});
  request_.type = header_.type;
  request_.dry_run = request_.dry_run || (header_.flags & wire::kDryRun) != 0;
  last_frame_ = (header_.flags & wire::kMore) == 0;
  missing_ = header_.size;
  header_bytes_ = 0;
  in_frame_ = true;
}

void Connection::end_frame(const MakeRoom& make_room) {
  size_t records = 0;
  for (wire::Reader reader(request_.frames.back().records()); !reader.empty(); reader.record()) ++records;
  grow_cost(records * sizeof(Change), make_room);
  request_.records += records;
  in_frame_ = false;
  if (last_frame_) state_ = State::Ready;
}

void Connection::grow_cost(size_t bytes, const MakeRoom& make_room) {
  make_room(*this, request_.cost + bytes);
  request_.cost += bytes;
}

void Connection::forget_request() noexcept { request_ = {}; }

void Connection::send_reply(Time now) noexcept {
  if (state_ == State::Ready) {
    forget_request();
    state_ = State::Replying;
    last_progress_ = now;
  }
  const ssize_t sent =
      send(socket_.get(), reply_.data() + reply_sent_, reply_.size() - reply_sent_, MSG_NOSIGNAL);
  if (sent < 0) {
    if (errno != EAGAIN && errno != EINTR) close();
    return;
  }
  last_progress_ = now;
  reply_sent_ += sent;
  if (reply_sent_ < reply_.size()) return;

  constexpr size_t kKeptReplyBytes = 4096;
  if (reply_.capacity() > kKeptReplyBytes) Bytes().swap(reply_);
  reply_.clear();
  reply_sent_ = 0;
  state_ = State::Receiving;
}

void Connection::hang_up(wire::Status status, std::string_view reason) noexcept {
  if (state_ == State::Receiving || state_ == State::Ready) {
    char frame[512];
    reason = reason.substr(0, sizeof frame - 32);
    const size_t size = sizeof status + sizeof(uint64_t) + reason.size();
    char* end =
        wire::put(frame, wire::FrameHeader{.type = wire::Type::Reply,
                                           .flags = wire::kClosing,
                                           .size = static_cast<uint32_t>(wire::kRecordHeaderBytes + size)});
    end = wire::put_record_header(end, wire::Tag::Done, size);
    end = wire::put_bytes(wire::put(wire::put(end, status), uint64_t{0}), reason);
    send(socket_.get(), frame, end - frame, MSG_NOSIGNAL);
  }
  close();
}

void Connection::close() noexcept {
  // A forked child may hold the descriptor too, and the client should not have to wait for it.
  if (socket_) shutdown(socket_.get(), SHUT_RDWR);
  forget_request();
  Bytes().swap(reply_);
  state_ = State::Closed;
}

}  // namespace weir::control
