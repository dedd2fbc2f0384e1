// The client library, with which a controller changes a running weir's rules. See docs/reference/protocol.md.
#pragma once

#include <chrono>
#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "weir/base/error.h"
#include "weir/base/unique_fd.h"
#include "weir/client/batch.h"
#include "weir/client/default_socket.h"
#include "weir/client/match.h"

namespace weir::client {

struct ChangeError {
  size_t index = 0;   // counts the transaction's changes from 0
  Position position;  // in the text of a TextRule or of a Rule's actions, where it is known
  std::string message;
};

struct [[nodiscard]] Result {
  std::vector<ChangeError> errors;  // by rising index; if there are any, nothing has changed
  uint64_t version = 0;             // of the rules now in force
  std::vector<std::string> notes;   // remarks for the user, a line each

  bool ok() const { return errors.empty(); }
};

struct Answer {
  std::string output;              // what weirctl would print
  std::vector<std::string> notes;  // warnings, a line each
};

// One connection to the daemon. One thread at a time may use it, and any number may be open at once.
//
// A call throws InputError if the daemon refuses the request as a whole, and Error if the daemon or the
// connection fails. If the connection breaks after a commit was sent, all of it may have been made, or none.
class Client {
 public:
  // A call gives up when the daemon has been silent for `timeout`; zero waits for ever.
  explicit Client(const std::filesystem::path& socket = kDefaultControlSocket,
                  std::chrono::milliseconds timeout = {});

  // Makes all the changes or none. Once it returns, every later packet obeys them.
  Result commit(const Batch& batch);

  // Finds the errors that commit would find, and changes nothing.
  Result check(const Batch& batch);

  // Sends the first part of a long transaction, so that the batch can be cleared and filled again. The next
  // commit or check ends the transaction. Destroying the client abandons it.
  void send_part(const Batch& batch);

  // Runs one of the commands in docs/reference/protocol.md, such as command("stats", {{"format", "json"}}).
  using Arguments = std::vector<std::pair<std::string_view, std::string_view>>;
  Answer command(std::string_view name, const Arguments& arguments = {});

  // Returns once every change that the daemon has acknowledged so far is on its disk. Throws Error if they
  // are in force but cannot be saved, and InputError if the daemon saves nothing. Without --state there is no
  // disk to wait for, and it tells only whether the run directory has them.
  void wait_until_saved();

  // From now on, each commit and command ends with wait_until_saved if the daemon runs with --state.
  void always_wait_until_saved() noexcept { waits_until_saved_ = true; }

  // False once the connection has failed: make a new client.
  bool connected() const noexcept { return static_cast<bool>(socket_); }

 private:
  struct Reply;

  Result finish(const Batch& batch, uint8_t flags);
  bool send(ByteView first, ByteView second);
  Reply receive();
  ByteView receive_bytes(size_t size);
  void await_input();
  [[noreturn]] void fail(std::string_view what);

  std::string path_;
  UniqueFd socket_;
  int timeout_ms_;  // as poll takes it
  bool in_transaction_ = false;
  bool waits_until_saved_ = false;
  Bytes inbox_;
  size_t inbox_start_ = 0;
  size_t inbox_end_ = 0;
};

}  // namespace weir::client
