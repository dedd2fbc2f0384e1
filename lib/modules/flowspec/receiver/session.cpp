#include "weir/modules/flowspec/receiver/session.h"

#include <fmt/core.h>

#include <algorithm>

namespace weir::flowspec {

Session::Session(Settings settings, Hooks hooks, Time now)
    : settings_(settings), hooks_(std::move(hooks)), heard_at_(now), spoke_at_(now) {}

void Session::receive(ByteView bytes, Time now) {
  inbox_ += bytes;
  ByteView rest = inbox_;
  while (rest.size() >= kHeaderBytes) {
    in_hand_ = rest.substr(0, kHeaderBytes);
    const size_t size = check_header(in_hand_);
    if (size > rest.size()) break;
    heard_at_ = now;
    in_hand_ = rest.substr(0, size);
    handle(in_hand_);
    rest.remove_prefix(size);
  }
  in_hand_ = {};
  inbox_.erase(0, inbox_.size() - rest.size());
}

void Session::keep_time(Time now) {
  constexpr size_t kMostUnsentBytes = size_t{64} << 20;
  if (outbox_.size() > kMostUnsentBytes) throw BgpError(Fault::OutOfResources, "the peer reads nothing");
  if (hold_.count() == 0) return;
  if (now - heard_at_ > hold_)
    throw BgpError(Fault::HoldTimerExpired, "the peer was silent for the hold time");
  if (state_ == State::AwaitingOpen || now - spoke_at_ < hold_ / 4) return;
  send(make_message(MessageType::Keepalive));
  spoke_at_ = now;
}

// Returns the message's size.
size_t Session::check_header(ByteView header) const {
  if (header.find_first_not_of('\xff') < kMarkerBytes)
    throw BgpError(Fault::NotSynchronized, "this is not BGP");
  const size_t size = load_be16(&header[kMarkerBytes]);
  const auto type = static_cast<MessageType>(header.back());
  size_t least = kHeaderBytes;
  size_t most = peer_.long_messages ? UINT16_MAX : kLongestPlainMessage;
  switch (type) {
    case MessageType::Open:
      least += 10;
      break;
    case MessageType::Update:
    case MessageType::RouteRefresh:
      least += 4;
      break;
    case MessageType::Notification:
      least += 2;
      break;
    case MessageType::Keepalive:
      most = least;
      break;
    default:
      throw BgpError(Fault::BadType, "a message is of an unknown type", header.substr(kHeaderBytes - 1));
  }
  if (size < least || size > most)
    throw BgpError(Fault::BadLength, "a message has an impossible length", header.substr(kMarkerBytes, 2));
  return size;
}

void Session::handle(ByteView message) {
  const auto type = static_cast<MessageType>(message[kHeaderBytes - 1]);
  const ByteView body = message.substr(kHeaderBytes);
  if (type == MessageType::Notification) {
    throw Error(fmt::format("the peer sent a NOTIFICATION with the code {} and the subcode {}",
                            static_cast<uint8_t>(body[0]), static_cast<uint8_t>(body[1])));
  }
  if (state_ == State::AwaitingOpen && type == MessageType::Open) return answer_open(body);
  if (state_ == State::AwaitingKeepalive && type == MessageType::Keepalive) {
    state_ = State::Established;
    return hooks_.established();
  }
  if (state_ != State::Established || type == MessageType::Open)
    throw BgpError(Fault::UnexpectedMessage, "a message came out of turn");

  if (type == MessageType::Update) {
    Update update = read_update(body, peer_.four_byte_as);
    std::erase_if(update.announced, [&](const Nlri& nlri) {
      return !families_.contains({afi_of(nlri), Safi::Flow});
    });
    hooks_.update(update, message);
  } else if (type == MessageType::RouteRefresh) {
    const std::optional<Family> family = make_family(load_be16(body.data()), static_cast<uint8_t>(body[3]));
    if (family && body[2] == 0 && families_.contains(*family)) hooks_.refresh(*family);
  }
}

void Session::answer_open(ByteView body) {
  constexpr uint16_t kHoldSeconds = 90;
  constexpr uint32_t kLoopback = 0x7f000001;
  peer_ = Open::read(body);
  Open own{.as = peer_.as,
           .hold_seconds = kHoldSeconds,
           .router_id = settings_.router_id,
           .families = {{Afi::Ipv4, Safi::Flow}, {Afi::Ipv6, Safi::Flow}},
           .four_byte_as = true,
           .route_refresh = true,
           .long_messages = true};
  if (own.router_id == 0) own.router_id = kLoopback + (peer_.router_id == kLoopback ? 1 : 0);
  if (own.router_id == peer_.router_id)
    throw BgpError(Fault::BadIdentifier, "the peer has the same router id");
  if (settings_.unicast) own.families.insert({{Afi::Ipv4, Safi::Unicast}, {Afi::Ipv6, Safi::Unicast}});
  std::ranges::set_intersection(own.families, peer_.families, std::inserter(families_, families_.end()));
  if (families_.empty())
    throw BgpError(Fault::MissingCapability,
                   "the peer offers no FlowSpec; give it the channel flow4 or flow6");
  hold_ = std::chrono::seconds(std::min(own.hold_seconds, peer_.hold_seconds));
  send(own.message() + make_message(MessageType::Keepalive));
  state_ = State::AwaitingKeepalive;
}

}  // namespace weir::flowspec
