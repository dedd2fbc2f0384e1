#include "weir/modules/police/shared_policers.h"

namespace weir {
namespace {

class PolicerShare final : public Action {
 public:
  explicit PolicerShare(std::shared_ptr<const Action> policer) : policer_(std::move(policer)) {}

  void apply(Burst& burst, PacketMask packets, ActionRun& run) const noexcept override {
    policer_->apply(burst, packets, run);
  }

 private:
  std::shared_ptr<const Action> policer_;
};

}  // namespace

std::unique_ptr<Action> SharedPolicers::share(ByteView key, const PoliceSpec& spec) {
  if (policers_.size() > tidy_at_) {
    std::erase_if(policers_, [](const auto& entry) { return entry.second.expired(); });
    tidy_at_ = 2 * policers_.size();
  }
  std::weak_ptr<const Action>& known = policers_[Bytes(key)];
  std::shared_ptr<const Action> policer = known.lock();
  if (!policer) known = policer = make_policer(spec);
  return std::make_unique<PolicerShare>(std::move(policer));
}

}  // namespace weir
