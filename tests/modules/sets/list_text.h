#pragma once

#include "weir/modules/sets/lists/list_reader.h"

namespace weir::test {

inline std::string entries_of(const AddressList& list) {
  std::string text;
  list.set->contents().view().for_each(
      [&](const sets::AnyRange& range) { text += (text.empty() ? "" : " ") + sets::print_range(range); });
  return text;
}

inline AddressList list_from(std::string_view bytes, const ListOptions& options = {}) {
  return read_list(bytes, "feed", "bad", options);
}

}  // namespace weir::test
