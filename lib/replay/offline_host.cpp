#include "weir/replay/offline_host.h"

#include "weir/cls/registry.h"

namespace weir {

OfflineHost::OfflineHost(const HostSpec& host, const std::vector<std::string>& ports)
    : policy_({.ports = ports}) {
  if (host.matches.empty()) return;
  const Layout layout{.stages = {{.name = "host", .type = find_stage_type("flower")}}};
  const Treatment pass;
  std::vector<std::string> names(host.matches.size());
  std::vector<Change> changes(names.size());
  for (size_t i = 0; i < names.size(); ++i) {
    names[i] = std::to_string(i);
    changes[i] = {.stage = "host", .rule = {.name = names[i], .match = host.matches[i], .treatment = &pass}};
  }
  const std::vector<ChangeError> errors = policy_.commit({.layout = &layout, .changes = changes});
  if (!errors.empty()) throw InputError("host: " + errors[0].message);
  worker_.emplace(policy_, 0, static_cast<Observer*>(this));
}

PacketMask OfflineHost::select(Burst& burst) noexcept {
  selected_ = 0;
  if (worker_) worker_->process(burst);
  return selected_;
}

size_t OfflineHost::entry(unsigned packet) const {
  return std::stoul(std::string(policy_.rule_by_id(0, rules_[packet])->spec.name));
}

void OfflineHost::looked(unsigned packet, size_t /*stage*/, RuleId rule) noexcept {
  rules_[packet] = rule;
  if (rule != kNoRule) selected_ |= PacketMask{1} << packet;
}

}  // namespace weir
