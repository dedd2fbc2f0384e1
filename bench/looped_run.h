// Real DPDK programs on net_pcap, which gives them the frames of a capture from memory again and again.
#pragma once

#include <memory>
#include <optional>

#include "bench/updates/updates_process.h"
#include "bench/workload.h"

namespace weir::bench {

// One program, which runs only during its turns.
class LoopedRun {
 public:
  struct Setup {
    std::string capture;  // the same for each queue
    bool huge_pages = false;
    unsigned workers = 1;  // each has a queue and a core
  };

  // `policy` is a rule file without its ports. The one port is named `in`.
  static std::unique_ptr<LoopedRun> weir(const Setup& setup, const std::string& policy);
  static std::unique_ptr<LoopedRun> testpmd(const Setup& setup, std::string_view mode, unsigned burst);

  // Puts another rule file in force in weir. Its buffers stay where they are, on which its rate depends.
  void apply(const std::string& policy);

  // Lets it run for a moment, and returns the millions of packets a second that it took in.
  double take_turn();

  pid_t pid() const { return child_->pid(); }

  // weir's answer to a command of its control socket, in JSON.
  std::string ask(std::string_view command);

  // Throws Error unless it has sent all that it took, or none. For weir, rules must have decided every
  // packet.
  void check(bool sends);
  // The same for a weir that should have dropped nearly every packet, and sent an answer to it.
  void check_answers();

 private:
  struct Reading {
    uint64_t received;
    uint64_t sent;
  };

  LoopedRun() = default;
  void start(const std::string& program, const Setup& setup, const std::vector<std::string>& own);
  Reading read_counters();

  TemporaryDirectory directory_;
  std::optional<Child> child_;
  UniqueFd telemetry_;
  bool is_weir_ = false;
};

// Writes a 64-byte frame for each header, and returns the file's name.
std::string write_capture(const std::string& file, std::span<const Header> headers, uint8_t tcp_flags = 0);
std::string write_frames(const std::string& file, std::span<const Bytes> frames);

// The medians of several turns each. `shares` compares each with the first, round by round.
struct TurnResults {
  std::vector<double> mpps;
  std::vector<double> shares;
};
TurnResults take_turns(const std::vector<LoopedRun*>& runs, unsigned rounds);

}  // namespace weir::bench
