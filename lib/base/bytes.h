#pragma once

#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

namespace weir {

// Encoded data, as opposed to text. Strings give it hashing, comparison and short-value storage.
using Bytes = std::string;
using ByteView = std::string_view;

template <class T>
T load_unaligned(const void* from) noexcept {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

inline uint16_t load_be16(const void* from) noexcept {
  return __builtin_bswap16(load_unaligned<uint16_t>(from));
}
inline uint32_t load_be32(const void* from) noexcept {
  return __builtin_bswap32(load_unaligned<uint32_t>(from));
}

inline void store_be16(void* to, uint32_t value) noexcept {
  const uint16_t swapped = __builtin_bswap16(static_cast<uint16_t>(value));
  std::memcpy(to, &swapped, sizeof swapped);
}
inline void store_be32(void* to, uint32_t value) noexcept {
  const uint32_t swapped = __builtin_bswap32(value);
  std::memcpy(to, &swapped, sizeof swapped);
}

}  // namespace weir
