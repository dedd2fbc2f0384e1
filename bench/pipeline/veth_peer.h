// The programs that take turns between two veth links.
#pragma once

#include <functional>
#include <memory>

#include "bench/pipeline/clash_workload.h"

namespace weir::bench {

// A rule for each flow, and one for the probes of VethLink. They forward from `wan` to `lan`, or else drop.
struct VethTask {
  std::vector<Flow> flows;
  bool forwards = true;
};

// A running program. It is made on a thread that outlives it, in the namespace of the two interfaces and on
// the core that it is to use; then any one thread may call it. Failures are Errors.
class VethPeer {
 public:
  virtual ~VethPeer() = default;

  virtual void signal(int number) const = 0;

  // The packets that it has taken from `wan`. Asked only if it drops them.
  virtual uint64_t dropped() = 0;

  // Whether its caches hold all that they are going to.
  virtual bool is_warm() { return true; }
};

struct Contender {
  std::string key;   // in JSON
  std::string name;  // for people
  std::function<std::unique_ptr<VethPeer>(const VethTask&)> start;
};

std::unique_ptr<VethPeer> start_weir(const std::string& rule_file);
Contender weir_contender();
Contender testpmd_contender();
// With the interrupts of `wan` deferred, as weir has them, or as they come.
Contender ovs_contender(bool defers_interrupts);

// For the peers, on the thread that makes them.
void defer_interrupts();
uint64_t number_after(const std::string& text, std::string_view mark);

}  // namespace weir::bench
