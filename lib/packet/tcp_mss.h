#pragma once

#include <cstdint>

namespace weir {

// Lowers the option "maximum segment size" of a TCP header, of which `readable` bytes are there, and keeps
// the checksum right. Returns whether it was higher than `most`.
bool lower_mss(uint8_t* tcp, uint32_t readable, uint32_t most) noexcept;

}  // namespace weir
