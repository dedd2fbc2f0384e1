// The daemon without its ports. The server and its client share the first core, and the worker has the
// second.
#pragma once

#include <atomic>
#include <thread>

#include "bench/updates/updates_process.h"
#include "bench/workload.h"
#include "weir/client/client.h"
#include "weir/control/server.h"
#include "weir/control/state/directory.h"
#include "weir/pipeline/worker.h"

namespace weir::bench {

// A trace as frames of 64 bytes.
class TraceFrames {
 public:
  explicit TraceFrames(std::span<const Header> headers);

  // Fills the burst from frame `first` on, and returns where the next burst starts.
  size_t fill(Burst& burst, size_t first);

 private:
  std::vector<std::array<uint8_t, 64>> frames_;
};

class UpdateRig {
 public:
  // Has the ports `in` and `out`, and the empty flower stage `edge`.
  // With `saves`, it keeps a journal in TMPDIR: as with --state, or as in the run directory.
  explicit UpdateRig(std::optional<state::Lasts> saves = std::nullopt);
  ~UpdateRig();

  client::Client& client() { return client_; }
  std::string socket() const { return directory_.path("control.sock"); }

  Bytes saved_journal() const { return state_.read_journal(); }

  // Waits until the engine has finished what it does in the background.
  static void settle();

  // Runs `meanwhile` while the worker parses, looks up and counts `frames`, over and over. Returns the
  // worker's packets a second.
  double lookup_rate(TraceFrames& frames, const std::function<void()>& meanwhile);

  std::vector<Verdict> verdicts(std::span<const Header> headers);

  // For each sample, the seconds from starting to build a batch of one rule until the worker first obeys it.
  std::vector<double> time_single_rules(size_t samples);

 private:
  // Runs `meanwhile` while the second core calls `step` in a loop.
  void beside(const std::function<void(Burst&)>& step, const std::function<void()>& meanwhile);

  TemporaryDirectory directory_;
  state::Directory state_;
  Policy policy_;
  Worker worker_;
  Server server_;
  client::Client client_;
  std::thread writer_;
};

}  // namespace weir::bench
