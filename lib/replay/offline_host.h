#pragma once

#include <optional>

#include "weir/packet/port_spec.h"
#include "weir/pipeline/worker.h"

namespace weir {

// Picks out `host` traffic offline, as the XDP program does on an interface. Belongs to one thread.
class OfflineHost final : private Observer {
 public:
  OfflineHost(const HostSpec& host, const std::vector<std::string>& ports);

  // The packets that go to the kernel. Overwrites the burst's keys and verdicts, but not its frames.
  PacketMask select(Burst& burst) noexcept;

  // For a packet that was just selected: the place in HostSpec::matches of the entry that took it.
  size_t entry(unsigned packet) const;

 private:
  void malformed(unsigned /*packet*/, Malformed /*cause*/) noexcept override {}
  void unmatched(unsigned /*packet*/) noexcept override {}
  void looked(unsigned packet, size_t stage, RuleId rule) noexcept override;

  Policy policy_;
  std::optional<Worker> worker_;  // none if `host` is empty
  PacketMask selected_ = 0;
  RuleId rules_[kMaxBurst] = {};
};

}  // namespace weir
