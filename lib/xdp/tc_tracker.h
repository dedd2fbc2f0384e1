// Tracks the host's own connections with the tc programs of bpf/tracker.c.
#pragma once

#include <map>
#include <mutex>
#include <optional>

#include "weir/modules/conntrack/host_table.h"
#include "weir/xdp/bpf_object.h"
#include "weir/xdp/mapped_array.h"

namespace weir {

// Any thread may use it. The programs stay on an interface until remove_tracker(), so that connections go on
// being tracked while weir is down.
class TcTracker final : public conntrack::HostTracker {
 public:
  TcTracker();

  conntrack::HostTable& start(size_t connections) override;
  void stop() noexcept override;

  // From now on, a port has the interface with this index. A table that an earlier weir has left there is
  // taken over.
  void follow(unsigned port, unsigned interface_index);
  // Once nothing can fail the start any more: removes an earlier weir's programs, if this one needs none.
  void confirm_start();

  int slot() const { return slot_.get(); }  // the map by which XDP finds the table
  int program(bool for_sent) const;         // once started

 private:
  void make_table(size_t connections);
  void attach(unsigned interface_index) const;

  std::mutex mutex_;
  const UniqueFd slot_;
  std::map<unsigned, unsigned> interfaces_;  // by port
  std::optional<MappedArray> values_;
  std::optional<conntrack::HostTable> table_;
  std::optional<BpfObject> programs_;
  bool running_ = false;
};

bool has_tracker(unsigned interface_index);
// Takes the programs off an interface, and returns whether they were there.
bool remove_tracker(unsigned interface_index);

}  // namespace weir
