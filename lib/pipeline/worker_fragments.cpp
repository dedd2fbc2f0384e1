#include <algorithm>

#include "weir/pipeline/worker_run.h"

namespace weir {

PacketMask Worker::Run::look_into_tunnels(PacketMask packets) {
  const PacketMask carrying =
      counting_ ? snapshot_->fragments->find_carried(*snapshot_, *burst_, packets) : 0;
  return carrying == 0 ? packets : follow_fragments(packets, carrying, FragmentHook::Layer::Carried);
}

PacketMask Worker::Run::follow_fragments(PacketMask packets, PacketMask fragments,
                                         FragmentHook::Layer layer) {
  if (following_ == nullptr) {
    following_ = &snapshot_->fragments->begin(*snapshot_, *burst_, acting_);
    acting_.follows_fragments = true;
    if (counting_) holder_ = following_;
    // It goes first, so that no other hook records a packet that it drops.
    const size_t others = acting_.hooks.size();
    std::copy_backward(hooks_.begin(), hooks_.begin() + others, hooks_.begin() + others + 1);
    hooks_[0] = following_;
    acting_.hooks = {hooks_.data(), others + 1};
  }
  const PacketMask held = following_->admit(fragments, layer);
  if (held == 0) return packets;
  burst_->held |= held;
  counter_.leave_out(held);
  for (const unsigned i : Bits(observer_ != nullptr ? held : 0)) observer_->held(i);
  return packets & ~held;
}

void Worker::Run::release_held(const Burst& beside, bool all) {
  while (Burst* const held = holder_->release(beside, all)) {
    held->copies->before_held(*held);
    process(*held);
    held->copies->send_held(*held);
  }
}

}  // namespace weir
