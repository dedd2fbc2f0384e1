// Fragments inside a tunnel. Once rules have unwrapped one it is too late to hold it, so its tunnel packet
// waits in its place.
#pragma once

#include "weir/modules/fragments/piece.h"

namespace weir::fragments {

// Those of `packets` that are tunnels on their usual ports, and carry a fragment.
PacketMask carrying_fragments(Burst& burst, PacketMask packets) noexcept;

// For one of those. Its name is not the unwrapped fragment's, and its piece is empty.
Fragment read_carried_fragment(Burst& burst, unsigned i, const KeyedHash& hash) noexcept;

}  // namespace weir::fragments
