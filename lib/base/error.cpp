#include "weir/base/error.h"

#include <fmt/core.h>

#include <cerrno>
#include <system_error>

#include "weir/base/text.h"

namespace weir {

InputError InputError::in_file(std::string_view file) const {
  if (position_.line == 0) return InputError(fmt::format("{}: {}", printable(file), what()));
  return InputError(fmt::format("{}:{}:{}: {}", printable(file), position_.line, position_.column, what()));
}

void throw_errno(std::string_view doing) {
  const int cause = errno;
  throw Error(fmt::format("{}: {}", printable(doing), std::generic_category().message(cause)));
}

}  // namespace weir
