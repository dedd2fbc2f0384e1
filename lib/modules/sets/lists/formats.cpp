#include "weir/modules/sets/lists/formats.h"

#include <fmt/core.h>

#include "weir/base/text.h"

namespace weir {

bool admits(const RowFilter& filter, std::string_view value) {
  return std::ranges::any_of(filter.values,
                             [&](const std::string& one) { return equals_ignoring_case(one, value); });
}

SetNames choose_sets(const SetNames& present, std::string_view kind, const ListInput& input,
                     ListBuilder& list) {
  const std::vector<std::string>& wanted = input.options.ipsets;
  const Words names(present.begin(), present.end());
  for (const std::string& name : wanted) {
    if (!present.contains(name))
      list.refuse(0, fmt::format("it has no {} {}{}", kind, quote_for_message(name),
                                 printable(suggest(name, names))));
  }
  if (!wanted.empty()) return {wanted.begin(), wanted.end()};
  if (present.size() <= 1) return present;
  if (!present.contains(input.set_name)) {
    list.refuse(0, fmt::format("it holds {} {}s, such as {} and {}; choose with `ipset` (--ipset)",
                               names.size(), kind, quote_for_message(names[0]), quote_for_message(names[1])));
  }
  list.note(
      fmt::format("of its {} {}s, only {} was read", names.size(), kind, quote_for_message(input.set_name)));
  return {input.set_name};
}

}  // namespace weir
