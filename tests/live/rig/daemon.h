#pragma once

#include "tests/live/rig/network.h"
#include "tests/support/paths.h"
#include "weir/client/client.h"

namespace weir::test {

// A JSON answer of the daemon. Places are JSON pointers, such as "/ports/0/rx/packets"; a missing one throws.
class Json {
 public:
  explicit Json(std::string text) : text_(std::move(text)) {}
  uint64_t number(const std::string& place) const;
  std::string string(const std::string& place) const;
  size_t size(const std::string& place) const;
  bool flag(const std::string& place) const;
  // Where in "/rules" the rule with this name is.
  std::string rule(const std::string& name) const;

 private:
  std::string text_;
};

struct DaemonOptions {
  unsigned lcores = 2;
  std::vector<std::string> eal;      // beyond the lcores, --no-huge and --no-pci
  std::vector<std::string> wrapper;  // a command that runs the rest of its line, such as setpriv
  bool spin = false;  // otherwise `idle: sleep` is added to rules that have `version: 1` first and no `idle`
  std::vector<std::string> own;  // weir's own options, beyond --config and --control
  std::string program = build_path("bin/weir");
  std::string control;  // the socket, if it is not to be among the daemon's own files
};

// The real `weir` program on a rule file, with its own socket and files. It need not have started well.
class Daemon {
 public:
  Daemon(const Namespace& where, const std::string& rules, const DaemonOptions& options = {});

  // Throws, with what the daemon said, unless it comes to answer `status`.
  void wait_until_ready();
  // Throws unless the XDP program comes to hold all the drops that it can.
  void wait_for_early_drop();

  Outcome stop(int signal);
  Outcome weirctl(std::vector<std::string> arguments) const;
  std::vector<std::string> weirctl_words(
      std::vector<std::string> arguments) const;            // to run it in the background
  std::string write_rules(const std::string& rules) const;  // over the rule file; returns its path

  client::Client& client() { return client_.value(); }
  Json stats() { return Json(client().command("stats", {{"format", "json"}}).output); }
  Json status() { return Json(client().command("status", {{"format", "json"}}).output); }
  std::string runtime_path(std::string_view name) const {
    return files_.path(name);
  }  // DPDK's files are here
  Process& process() { return process_; }
  std::vector<int> worker_threads() const;  // but for one on the main lcore

 private:
  std::vector<std::string> command(const std::string& rules, const DaemonOptions& options) const;

  const bool spin_;
  ScratchDirectory files_;
  const std::string control_;
  Process process_;
  std::optional<client::Client> client_;
};

}  // namespace weir::test
