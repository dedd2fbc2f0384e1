#pragma once

#include <string>

#include "weir/base/error.h"

namespace weir::test {

// The message of the InputError that the call throws, behind "LINE:COLUMN: " if it has a place.
template <class Call>
std::string input_error(Call call) {
  try {
    call();
  } catch (const InputError& error) {
    const Position at = error.position();
    return (at.line == 0 ? "" : std::to_string(at.line) + ':' + std::to_string(at.column) + ": ") +
           error.what();
  }
  return "(no error)";
}

}  // namespace weir::test
