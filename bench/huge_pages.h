#pragma once

#include <cstddef>

namespace weir::bench {

// Makes sure that `bytes` of 2 MiB pages are free, if this user may reserve them, and gives back what it
// reserved.
class HugePages {
 public:
  explicit HugePages(size_t bytes, bool wanted = true);
  ~HugePages();
  HugePages(const HugePages&) = delete;
  HugePages& operator=(const HugePages&) = delete;

  bool available() const { return available_; }

  // For a forked child, which must not give the pages back.
  static void leave_to_parent();

  // Starts EAL in this process on the present core, without devices, on these pages if there are any.
  void start_eal() const;

 private:
  size_t bytes_;
  bool available_ = false;
};

}  // namespace weir::bench
