// Other programs, and the files that they need.
#pragma once

#include <sys/types.h>

#include <csignal>
#include <filesystem>
#include <string>
#include <vector>

#include "weir/base/unique_fd.h"

namespace weir::bench {

// A fresh directory that is removed with its contents.
class TemporaryDirectory {
 public:
  TemporaryDirectory();
  ~TemporaryDirectory();
  TemporaryDirectory(const TemporaryDirectory&) = delete;
  TemporaryDirectory& operator=(const TemporaryDirectory&) = delete;

  std::string path(std::string_view name = {}) const { return root_ / name; }

 private:
  std::filesystem::path root_;
};

// Runs in the calling thread's network namespace and on its cores. It is killed when this object or that
// thread ends, so even an interrupted benchmark leaves no process behind.
class Child {
 public:
  // The program is looked up as find_program does. `environment` holds NAME=VALUE.
  explicit Child(const std::vector<std::string>& command, std::string_view input = {},
                 std::vector<std::string> environment = {});
  ~Child();
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;

  // Returns the seconds for which it ran. Throws Error, with what it said, unless it exits with 0.
  double wait();

  pid_t pid() const { return pid_; }
  void signal(int number) const { kill(pid_, number); }

  // The start of what it has said so far.
  std::string output(size_t most_bytes = 300) const;

 private:
  std::string name_;
  UniqueFd output_;
  pid_t pid_ = 0;
  std::chrono::steady_clock::time_point started_;
};

// Beside this program, in PATH, or among the system's or the build's tools. Empty if it is not installed.
std::string find_program(const std::string& name);

}  // namespace weir::bench
