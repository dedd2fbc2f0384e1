#pragma once

#include "weir/base/segmented_array.h"
#include "weir/cls/engine/view.h"
#include "weir/cls/u32/extractor.h"

namespace weir::u32 {

// By rule id, and owned by the stage.
using Rules = SegmentedArray<const Rule*>;

// The rules of every table lie in one index, with the table and bucket as one more key. A burst takes one
// lookup, and then one more for each step into or out of a linked table, all its packets together.
class U32Classifier final : public Classifier {
 public:
  struct Needs {
    bool links;      // some rule has one
    bool rereading;  // some key has no column
  };

  U32Classifier(engine::View view, Extractor extractor, const Rules& rules, Needs needs)
      : view_(std::move(view)), extractor_(std::move(extractor)), rules_(rules), needs_(needs) {}

  void classify(const Burst& burst, PacketMask packets, Matches& found) const noexcept override;
  WordSet words_read() const noexcept override { return 1U << kWordTag; }

 private:
  class KeyChecker;
  class Walk;

  engine::View view_;
  Extractor extractor_;
  const Rules& rules_;
  Needs needs_;
};

}  // namespace weir::u32
