// A list of byte strings, each behind its length.
#pragma once

#include "weir/base/bytes.h"
#include "weir/base/error.h"

namespace weir {

inline void append_part(Bytes& list, ByteView part) {
  const auto size = static_cast<uint32_t>(part.size());
  list.append(reinterpret_cast<const char*>(&size), sizeof size).append(part);
}

// Throws InputError if there is none.
inline ByteView take_part(ByteView& list) {
  constexpr size_t kHead = sizeof(uint32_t);
  if (list.size() < kHead || list.size() - kHead < load_unaligned<uint32_t>(list.data()))
    throw InputError("the encoded match is cut off");
  const ByteView part = list.substr(kHead, load_unaligned<uint32_t>(list.data()));
  list.remove_prefix(kHead + part.size());
  return part;
}

}  // namespace weir
