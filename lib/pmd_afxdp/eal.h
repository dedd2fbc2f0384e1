#pragma once

#include <sched.h>

#include <functional>
#include <span>
#include <string>
#include <vector>

namespace weir {

struct Lcore {
  unsigned id = 0;
  int numa_node = -1;
};

// DPDK's environment. A process can have one, once, and only the thread that made it may use it.
class Eal {
 public:
  explicit Eal(std::vector<std::string> arguments);  // without the program's name
  ~Eal();
  Eal(const Eal&) = delete;
  Eal& operator=(const Eal&) = delete;

  // Every lcore but the main one, or the main one if it is alone.
  static std::vector<Lcore> worker_lcores();

  // Runs `work(i)` on `lcores[i]` and `control` beside them: on the main lcore if that is free, otherwise on
  // an ordinary thread. When `control` ends, calls `stop`, which must end the workers. Throws what `control`
  // threw.
  void run(std::span<const unsigned> lcores, const std::function<void(unsigned)>& work,
           const std::function<void()>& control, const std::function<void()>& stop);

  // Leaves the devices to the process's exit, for when one is in a state that its driver cannot close.
  void skip_cleanup() { cleanup_ = false; }

 private:
  void leave_worker_cpus() const;

  std::vector<std::string> arguments_;  // the EAL keeps pointers into them
  cpu_set_t allowed_cpus_{};            // before the EAL pinned this thread
  bool cleanup_ = true;
};

}  // namespace weir
