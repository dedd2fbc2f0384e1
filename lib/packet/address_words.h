// Converts between an address as one number, as rules hold it, and as the words of a key.
#pragma once

#include "weir/packet/header_editor.h"
#include "weir/packet/match.h"

namespace weir {

inline FieldValue address_number(const AddressWords& words, bool ipv6) noexcept {
  FieldValue number = 0;
  for (unsigned part = 0; part < (ipv6 ? 4 : 1); ++part) number = number << 32 | words[part];
  return number;
}

inline AddressWords address_words(FieldValue number, bool ipv6) noexcept {
  AddressWords words{};
  for (unsigned part = ipv6 ? 4 : 1; part-- > 0; number >>= 32) words[part] = static_cast<uint32_t>(number);
  return words;
}

}  // namespace weir
