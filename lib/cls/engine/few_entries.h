#pragma once

#include "weir/cls/engine/view.h"

namespace weir::engine {

// A copy of an index's entries, for as long as they are so few that a scan beats the tables. Writer thread
// only.
class FewEntries {
 public:
  void insert(std::span<const Entry> entries) {
    if (!outgrown_) keep(entries);
  }
  void erase(std::span<const Entry> entries);
  std::vector<ScanRow> rows() const;

 private:
  void keep(std::span<const Entry> entries);

  std::vector<Entry> entries_;
  bool outgrown_ = false;
};

}  // namespace weir::engine
