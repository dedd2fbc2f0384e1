// The bits of `ct_state`, numbered as in Open vSwitch, and their text.
#pragma once

#include <string>

#include "weir/packet/match.h"

namespace weir {

namespace ct {
inline constexpr uint32_t kNew = 0x01;
inline constexpr uint32_t kEstablished = 0x02;
inline constexpr uint32_t kRelated = 0x04;
inline constexpr uint32_t kReply = 0x08;
inline constexpr uint32_t kInvalid = 0x10;
inline constexpr uint32_t kTracked = 0x20;
inline constexpr uint32_t kSnat = 0x40;
inline constexpr uint32_t kDnat = 0x80;
}  // namespace ct

// Reads the form +trk+est-rpl. Throws InputError, without a place.
Term parse_ct_flags(std::string_view text);
// Empty for no flags, and for those that clash.
std::string print_ct_flags(uint32_t value, uint32_t mask);

// Of a flower match.
bool reads_ct_state(ByteView match);

}  // namespace weir
