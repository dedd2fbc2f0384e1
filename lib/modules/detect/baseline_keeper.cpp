#include "weir/modules/detect/baseline_keeper.h"

#include <fmt/core.h>

#include "weir/base/text.h"
#include "weir/modules/detect/baseline_file.h"

namespace weir::detect {

BaselineKeeper::BaselineKeeper(Detection& detection, std::function<void(std::string_view)> complain)
    : detection_(detection), complain_(std::move(complain)) {
  try {
    if (detection_.baseline_file.empty()) return;
    detection_.restore(read_baselines(detection_.baseline_file));
  } catch (const Error& error) {
    note("learns afresh, and leaves out", error);
  }
}

BaselineKeeper::~BaselineKeeper() {
  try {
    if (saving_.valid()) saving_.wait();
    begin_saving();
    finish_saving();
  } catch (const std::exception& error) {
    note("cannot save", error);
  }
}

// Often at first, since the little that is known then grows fast.
void BaselineKeeper::save_when_due(Deadline now) noexcept {
  if (now < save_at_) return;
  if (saving_.valid() && saving_.wait_for(std::chrono::seconds(0)) != std::future_status::ready) return;
  save_at_ = now + std::min<Deadline::duration>(now - started_, std::chrono::minutes(1));
  try {
    finish_saving();
    begin_saving();
  } catch (const std::exception& error) {
    note("cannot save", error);
  }
}

void BaselineKeeper::begin_saving() {
  if (detection_.baseline_file.empty()) return;
  std::vector<SavedDetector> saved = detection_.save();
  if (saved.empty()) return;
  saving_ = std::async(std::launch::async, [file = detection_.baseline_file, saved = std::move(saved)] {
    write_baselines(file, saved);
  });
}

void BaselineKeeper::finish_saving() {
  if (!saving_.valid()) return;
  saving_.get();
  trouble_.clear();
}

void BaselineKeeper::note(std::string_view doing, const std::exception& error) noexcept {
  try {
    if (std::exchange(trouble_, error.what()) == error.what()) return;
    complain_(
        fmt::format("detect: {} {}: {}", doing, printable(detection_.baseline_file.native()), trouble_));
  } catch (const std::exception&) {
    trouble_.clear();  // out of memory; it is told the next time
  }
}

}  // namespace weir::detect
