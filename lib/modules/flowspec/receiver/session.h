#pragma once

#include <chrono>
#include <functional>

#include "weir/modules/flowspec/receiver/update.h"

namespace weir::flowspec {

using Clock = std::chrono::steady_clock;
using Time = Clock::time_point;

// The passive end of one iBGP session, from bytes to bytes. It takes the AS from its peer's OPEN. Belongs to
// one thread.
class Session {
 public:
  struct Settings {
    uint32_t router_id = 0;  // 0 for a loopback address that is not the peer's
    bool unicast = false;    // to announce blackholes
  };
  struct Hooks {
    std::function<void()> established;
    std::function<void(const Update&, ByteView message)> update;
    std::function<void(Family)> refresh;  // the peer asks for our routes again
  };

  Session(Settings settings, Hooks hooks, Time now);

  // Both throw Error when the session has ended. A BgpError's notification is for the peer.
  void receive(ByteView bytes, Time now);
  void keep_time(Time now);

  bool is_established() const { return state_ == State::Established; }
  const Open& peer() const { return peer_; }
  const std::set<Family>& families() const { return families_; }  // that both sides have
  ByteView message_in_hand() const { return in_hand_; }           // after a throw, the one that caused it

  void send(ByteView message) { outbox_ += message; }
  Bytes& outbox() { return outbox_; }

 private:
  enum class State : uint8_t { AwaitingOpen, AwaitingKeepalive, Established };

  size_t check_header(ByteView header) const;
  void handle(ByteView message);
  void answer_open(ByteView body);

  const Settings settings_;
  const Hooks hooks_;
  State state_ = State::AwaitingOpen;
  Open peer_;
  std::set<Family> families_;
  std::chrono::milliseconds hold_{std::chrono::seconds(30)};  // zero for ever
  Time heard_at_;
  Time spoke_at_;
  Bytes inbox_;
  ByteView in_hand_;
  Bytes outbox_;
};

}  // namespace weir::flowspec
