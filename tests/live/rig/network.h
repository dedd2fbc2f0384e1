// Network namespaces, the programs in them, and raw frames on their interfaces. The namespaces have no names
// and no way out, and vanish with the test even if it is killed.
#pragma once

#include <chrono>
#include <cstdlib>
#include <functional>
#include <optional>

#include "tests/support/process.h"
#include "weir/base/bytes.h"
#include "weir/base/unique_fd.h"

namespace weir::test {

// Long enough for a busy machine. Only a failing test waits this long.
inline const std::chrono::seconds kLongWait{[] {
  const char* const chosen = std::getenv("WEIR_TEST_WAIT_SECONDS");
  return chosen != nullptr ? std::atoi(chosen) : 20;
}()};

// Whether `condition` comes true within kLongWait.
[[nodiscard]] bool eventually(const std::function<bool()>& condition);

std::vector<std::string> split_words(const std::string& line);

class Namespace {
 public:
  Namespace();

  static bool can_be_made();

  // Runs `action` on a thread inside. Sockets that it opens stay there.
  void enter(const std::function<void()>& action) const;

  // Runs a command, split at blanks, and returns its output. Throws if it fails.
  std::string run(const std::string& command) const;

  UniqueFd socket(int family, int type) const;
  void set_sysctl(const std::string& path, const std::string& value) const;  // the path is below /proc/sys

  int fd() const { return fd_.get(); }
  std::string path() const;  // for `ip link ... netns PATH`
  // What its programs have in place of /run/weir. It ends in a slash.
  std::string run_directory() const { return run_files_.path(""); }

 private:
  ScratchDirectory run_files_;
  UniqueFd fd_;
};

// A program in the background, in a namespace, which its /sys shows too. It is killed with this object.
class Process {
 public:
  Process(const Namespace& where, const std::vector<std::string>& command);
  ~Process();
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;

  void signal(int number) const;
  bool running();
  Outcome wait();  // kills it after kLongWait

  std::string out() const { return read_file(files_.path("out")); }
  std::string err() const { return read_file(files_.path("err")); }
  int pid() const { return pid_; }

 private:
  ScratchDirectory files_;
  int pid_ = 0;
  std::optional<int> status_;
};

// Sends frames out of an interface, and sees those that come in.
class Wire {
 public:
  Wire(const Namespace& where, const std::string& iface);

  void send(ByteView frame) const;

  // The next frame, VLAN tags and all, or nothing if none comes in time.
  std::optional<Bytes> receive(std::chrono::milliseconds timeout = kLongWait) const;

 private:
  UniqueFd socket_;
};

// Whether `fd` has something to read within the time.
bool is_readable(int fd, std::chrono::milliseconds timeout);

}  // namespace weir::test
