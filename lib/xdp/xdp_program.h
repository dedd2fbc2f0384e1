// weir's XDP program (bpf/program.c) as the kernel holds it. For the control thread.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "weir/base/counter.h"
#include "weir/base/unique_fd.h"
#include "weir/packet/burst.h"
#include "weir/packet/port_spec.h"
#include "weir/packet/run_spec.h"
#include "weir/xdp/bpf/settings.h"
#include "weir/xdp/bpf_object.h"
#include "weir/xdp/flow_maps.h"
#include "weir/xdp/plan_maps.h"
#include "weir/xdp/tc_tracker.h"

namespace weir {

// The `host` in force, which the programs of all ports share.
class HostFilter {
 public:
  HostFilter(const HostSpec& host, std::vector<std::string> ports);

  // Changes nothing. What it returns puts `host` in force: each packet sees the old list or the new one, and
  // after the return only the new one.
  std::function<void()> prepare(const HostSpec& host);
  void replace(const HostSpec& host) { prepare(host)(); }

  int fd() const { return slot_.get(); }

 private:
  std::vector<std::string> ports_;
  UniqueFd slot_;
};

// One interface's program. An XdpLink attaches it.
class XdpProgram {
 public:
  // Loads it, and attaches nothing. Without `flows` its flow table stays empty, and without `tracker`
  // it knows no connections.
  XdpProgram(const HostFilter& host, const PlanMaps& plans, const weir_settings& settings,
             const FlowMaps* flows = nullptr, const TcTracker* tracker = nullptr);

  // What becomes of the packets of these queues while they have no socket. With `Hold`, the same goes while
  // their worker hangs.
  void set_on_exit(const std::vector<uint16_t>& queues, OnExit choice);
  void set_hung(uint16_t queue, bool hung);
  // Has all but `host` traffic go to the workers, for a member of a bond.
  void set_standby(const std::vector<uint16_t>& queues, bool standby);

  // The frames of these queues go to the TAP device with this index while they have no socket. 0 for none.
  void set_tap(const std::vector<uint16_t>& queues, unsigned tap);
  void forget_sockets(const std::vector<uint16_t>& queues);

  unsigned verified_instructions() const;  // how many the verifier went through
  Traffic host_traffic() const;
  Traffic unfiltered_traffic() const;
  Traffic held_traffic(bool passed) const;  // what it has judged in place of a worker
  int fd() const;

 private:
  void change_queue(uint32_t queue, uint32_t mask, uint32_t bits);
  Traffic read_counter(uint32_t counter) const;

  BpfObject object_;
};

struct AttachedProgram {
  uint32_t id = 0;
  std::string name;
  bool is_weir = false;
  bool generic = false;
};

// The XDP program on an interface, whoever attached it.
std::optional<AttachedProgram> attached_program(unsigned interface_index);

inline constexpr std::string_view kUnreachableProgram =
    "it has an XDP program of another weir, which is running or pinned out of sight, as in another mount "
    "namespace or by a later release; stop that weir, or run its `weir cleanup`";

// Stops libbpf and libxdp from printing. weir reports their failures itself, and most of their warnings are
// about things that it does on purpose.
void silence_bpf_libraries();

}  // namespace weir
