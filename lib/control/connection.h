#pragma once

#include <chrono>
#include <functional>

#include "weir/base/unique_fd.h"
#include "weir/control/caller.h"
#include "weir/control/request.h"

namespace weir::control {

// One client's socket, which never blocks. It goes round from Receiving to Ready to Replying, so a client
// that does not read its reply gets no further request heard. Server thread only.
class Connection {
 public:
  enum class State : uint8_t { Receiving, Ready, Replying, Closed };
  using Time = std::chrono::steady_clock::time_point;

  // Told of a request's new cost before it grows. Throws to refuse.
  using MakeRoom = std::function<void(const Connection&, size_t cost)>;

  Connection(UniqueFd socket, Time now) : socket_(std::move(socket)), last_progress_(now) {}

  // Reads what has arrived of the request, up to a fair share. Throws InputError if the stream is damaged.
  void receive(Time now, const MakeRoom& make_room);

  // Whether receive has something to work on even if no more bytes arrive.
  bool has_read_ahead() const { return state_ == State::Receiving && header_bytes_ == sizeof header_; }

  const Request& request() const { return request_; }
  Bytes& reply() { return reply_; }

  // Forgets the request, and sends as much of reply() as the socket takes. Call it again while Replying.
  void send_reply(Time now) noexcept;

  // Tells the client why, if it can take that at once, and closes.
  void hang_up(wire::Status status, std::string_view reason) noexcept;
  void close() noexcept;

  State state() const { return state_; }
  int fd() const { return socket_.get(); }
  Time last_progress() const { return last_progress_; }
  size_t reply_bytes() const { return reply_.size(); }

  uint32_t watched_events = 0;  // what epoll has been told

  Caller caller;

 private:
  bool read_some();
  void start_frame(const MakeRoom& make_room);
  void end_frame(const MakeRoom& make_room);
  void grow_cost(size_t bytes, const MakeRoom& make_room);
  void forget_request() noexcept;

  UniqueFd socket_;
  State state_ = State::Receiving;
  Time last_progress_;

  wire::FrameHeader header_;  // of the next frame
  size_t header_bytes_ = 0;
  size_t missing_ = 0;  // of the last frame's records
  bool in_frame_ = false;
  bool last_frame_ = false;
  Request request_;

  Bytes reply_;
  size_t reply_sent_ = 0;
};

}  // namespace weir::control
