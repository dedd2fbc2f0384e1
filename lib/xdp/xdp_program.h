// weir's XDP program (xdp/program.c) as the kernel holds it. For the control thread.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "weir/base/counter.h"
#include "weir/base/unique_fd.h"
#include "weir/packet/burst.h"
#include "weir/packet/port_spec.h"
#include "weir/xdp/drop_maps.h"
#include "weir/xdp/flow_maps.h"

struct bpf_object;

namespace weir {

// The `host` in force, which the programs of all ports share.
class HostFilter {
 public:
  HostFilter(const HostSpec& host, std::vector<std::string> ports);

  // Each packet sees the old list or the new one, and after the return only the new one. Throws with the old
  // one still in force.
  void replace(const HostSpec& host);

  int fd() const { return slot_.get(); }

 private:
  std::vector<std::string> ports_;
  UniqueFd slot_;
  std::optional<HostSpec> current_;
};

// One port's program. An XdpLink attaches it.
class XdpProgram {
 public:
  // Loads it, and attaches nothing. Without `flows` its flow table stays empty.
  XdpProgram(const HostFilter& host, const DropMaps& drops, PortIndex port, const FlowMaps* flows = nullptr);

  // Whether the packets of these queues are dropped while they have no socket, or go to the kernel.
  void set_closed(const std::vector<uint16_t>& queues, bool closed);

  Traffic host_traffic() const;
  Traffic unfiltered_traffic() const;
  int fd() const;

 private:
  struct Close {
    void operator()(bpf_object* object) const;
  };
  Traffic read_counter(uint32_t counter) const;

  std::unique_ptr<bpf_object, Close> object_;
};

struct AttachedProgram {
  uint32_t id = 0;
  std::string name;
  bool is_weir = false;
  bool generic = false;
};

// The XDP program on an interface, whoever attached it.
std::optional<AttachedProgram> attached_program(unsigned interface_index);

// Stops libbpf and libxdp from printing. weir reports their failures itself, and most of their warnings are
// about things that it does on purpose.
void silence_bpf_libraries();

}  // namespace weir
