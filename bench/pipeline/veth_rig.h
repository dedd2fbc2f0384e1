#pragma once

#include <future>
#include <thread>

#include "bench/pipeline/clash_link.h"
#include "bench/pipeline/veth_peer.h"

namespace weir::bench {

// One contender at one task, between links of its own. All share the second core, so each is stopped except
// during its turns. Belongs to one thread.
class VethRig {
 public:
  // Returns once the peer does the task, with warm caches. The task must outlive the rig.
  VethRig(const Contender& contender, const VethTask& task);
  ~VethRig();

  struct Turn {
    double sent_mpps = 0;  // what the first link took
    double done_mpps = 0;  // what reached the far end, or was dropped if that is the task
    bool generator_is_limit = false;
  };
  Turn flood(double seconds);

  struct Delays {
    std::vector<double> microseconds;  // of each probe that arrived
    uint64_t lost = 0;
  };
  // From end to end, under this load.
  Delays probe(double seconds, double mpps);

 private:
  uint64_t done();
  void warm_up(const std::string& name);
  void stop() noexcept;

  const VethTask& task_;
  VethLink link_{VethLink::Shape::Through};
  std::unique_ptr<VethPeer> peer_;
  // A child dies with the thread that started it, so that one stays.
  std::promise<void> finished_;
  std::future<void> end_ = finished_.get_future();
  std::thread parent_;
};

}  // namespace weir::bench
