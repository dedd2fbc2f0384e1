#pragma once

#include "weir/base/error.h"
#include "weir/client/wire.h"

namespace weir::control {

inline constexpr std::string_view kOutOfMemory = "the daemon is out of memory; nothing was changed";

// Writes one reply into an empty buffer. There is always room left for done() without a message, so that a
// change which has been made can be acknowledged even when memory has run out.
class Reply {
 public:
  explicit Reply(Bytes& out);

  void output(std::string_view text);
  // Moves `text` out once it is long, so that a listing is in memory only once.
  void output_if_long(std::string& text);
  void note(std::string_view line);
  void saves();  // tells the client that the daemon has a state directory
  void change_error(size_t index, Position position, std::string_view message);
  void done(wire::Status status, uint64_t version, std::string_view message = {});

 private:
  void keep_room();

  Bytes& out_;
  wire::MessageWriter writer_;
};

}  // namespace weir::control
