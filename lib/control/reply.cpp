#include "weir/control/reply.h"

namespace weir::control {
namespace {

constexpr size_t kLongestReplyMessage = size_t{1} << 20;

}  // namespace

Reply::Reply(Bytes& out) : out_(out), writer_(out, wire::Type::Reply) {
  out_.clear();
  keep_room();
}

void Reply::keep_room() {
  constexpr size_t kRoomForDone = 256;
  out_.reserve(out_.size() + kRoomForDone);
}

void Reply::output(std::string_view text) {
  writer_.pieces(wire::Tag::Output, {}, text);
  keep_room();
}

void Reply::output_if_long(std::string& text) {
  if (text.size() < wire::kUsualFrameBytes / 2) return;
  output(text);
  text.clear();
}

void Reply::note(std::string_view line) {
  writer_.record(wire::Tag::Note, line.substr(0, kLongestReplyMessage));
  keep_room();
}

void Reply::saves() {
  writer_.record(wire::Tag::Saves, {});
  keep_room();
}

void Reply::change_error(size_t index, Position position, std::string_view message) {
  char head[3 * sizeof(uint32_t)];
  wire::put(wire::put(wire::put(head, static_cast<uint32_t>(index)), position.line), position.column);
  writer_.record(wire::Tag::ChangeError, {head, sizeof head}, message.substr(0, kLongestReplyMessage));
  keep_room();
}

void Reply::done(wire::Status status, uint64_t version, std::string_view message) {
  char head[sizeof status + sizeof version];
  wire::put(wire::put(head, status), version);
  writer_.record(wire::Tag::Done, {head, sizeof head}, message.substr(0, kLongestReplyMessage));
}

}  // namespace weir::control
