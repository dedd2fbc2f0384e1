#pragma once

#include <cstdint>

namespace weir::test {

// While one exists, `operator new` fails on the threads that have asked for it: after `successes` more
// allocations, either once or from then on.
class FailingNew {
 public:
  FailingNew(int64_t successes, bool for_good);
  ~FailingNew();

  static bool has_failed();
  static void affect_this_thread();

  // Spares its thread while it exists.
  class Exempt {
   public:
    Exempt();
    ~Exempt();

   private:
    bool was_affected_;
  };
};

}  // namespace weir::test
