// Addresses as the history stores them: in network order, so that SQLite can compare them.
#pragma once

#include "weir/base/bytes.h"
#include "weir/packet/address_text.h"

namespace weir::drops {

inline Bytes to_bytes(FieldValue address, bool ipv6) {
  Bytes bytes(ipv6 ? 16 : 4, '\0');
  for (size_t at = bytes.size(); at-- > 0; address >>= 8) bytes[at] = static_cast<char>(address);
  return bytes;
}

// Empty for none.
inline std::string address_text(ByteView bytes) {
  FieldValue address = 0;
  for (const char byte : bytes) address = address << 8 | static_cast<uint8_t>(byte);
  return bytes.empty()       ? ""
         : bytes.size() == 4 ? print_ipv4(static_cast<uint32_t>(address))
                             : print_ipv6(address);
}

}  // namespace weir::drops
