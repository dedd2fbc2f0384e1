#include "weir/modules/route/table/routes.h"

#include "weir/pipeline/policy.h"

namespace weir::route {

Tables& Routes::use() {
  if (!tables_) tables_ = std::make_unique<Tables>(policy_.workers());
  if (!filled_ && fill_) fill_(*tables_);
  filled_ = true;
  return *tables_;
}

std::chrono::milliseconds Routes::maintain() noexcept {
  if (!filled_) return PolicyPart::maintain();
  if (grace_period_ && policy_.has_passed(*grace_period_)) {
    tables_->reclaimer.free_closed_epochs();
    grace_period_.reset();
  }
  if (!grace_period_) {
    tables_->reclaimer.close_epoch();
    grace_period_ = policy_.start_grace_period();
  }
  return std::chrono::milliseconds(500);
}

}  // namespace weir::route
