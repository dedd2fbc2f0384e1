#pragma once

#include "weir/base/segmented_array.h"
#include "weir/cls/bpf/classic_runner.h"
#include "weir/cls/bpf/frame_key.h"
#include "weir/cls/bpf/object_list.h"
#include "weir/cls/engine/view.h"
#include "weir/cls/sdk_bridge.h"

namespace weir::bpf {

// Confirms hits on the partial patterns of a classic program.
struct Confirmer {
  ClassicRunner runner;
  bool from_network;
};

// By rule id, and owned by the stage. Only rules with partial patterns have an entry.
using ConfirmerTable = SegmentedArray<const Confirmer*>;

// One version of a stage. Any number of workers may use it at once.
class BpfClassifier final : public Classifier {
 public:
  BpfClassifier(engine::View view, std::vector<Window> windows, const ConfirmerTable& confirmers,
                ObjectList objects)
      : view_(std::move(view)),
        windows_(std::move(windows)),
        confirmers_(confirmers),
        objects_(std::move(objects)) {}

  void classify(const Burst& burst, PacketMask packets, Matches& found) const noexcept override;
  WordSet words_read() const noexcept override { return kSdkWords; }

 private:
  engine::View view_;
  std::vector<Window> windows_;
  const ConfirmerTable& confirmers_;
  ObjectList objects_;
};

}  // namespace weir::bpf
