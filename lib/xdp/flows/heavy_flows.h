#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace weir::flows {

// Finds the flows that keep turning up among samples, in fixed memory, by a majority vote in each cell. Flows
// that share a cell cancel each other out, so any number of brief ones never adds up to a busy one. Belongs
// to one thread.
class HeavyFlows {
 public:
  // Counts one sample. True each time that its flow gets `enough` votes ahead of the others in its cell.
  bool count(uint64_t flow_hash, uint32_t enough) {
    Cell& cell = cells_[(flow_hash >> 32) % kCells];
    if (cell.lead == 0) cell.flow = static_cast<uint32_t>(flow_hash);
    if (cell.flow != static_cast<uint32_t>(flow_hash)) {
      --cell.lead;
      return false;
    }
    cell.lead = (cell.lead + 1) % enough;
    return cell.lead == 0;
  }

  void clear() { std::fill(cells_.begin(), cells_.end(), Cell()); }

 private:
  static constexpr size_t kCells = 16384;
  struct Cell {
    uint32_t flow = 0;
    uint32_t lead = 0;
  };

  std::vector<Cell> cells_ = std::vector<Cell>(kCells);
};

}  // namespace weir::flows
