#pragma once

#include <span>

#include "weir/modules/drops/record.h"
#include "weir/modules/drops/sqlite.h"

namespace weir::drops {

// The history's file, while it is open. It waits for the disk, and belongs to one thread. Everything throws
// Error, with the file as it was; close it then.
class Store {
 public:
  static constexpr int kFormat = 1;

  // Makes it if need be. A file of a later format is refused, and left alone.
  explicit Store(const std::filesystem::path& file);

  // Adds them, and deletes what is too old or too much.
  void add(std::span<const Record> records, const Settings& limits, Time now);

  Findings find(const Query& query);

 private:
  void insert(std::span<const Record> records, bool sampled);
  void trim(const Settings& limits, Time now);

  Database database_;
};

}  // namespace weir::drops
