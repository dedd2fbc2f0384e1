#pragma once

#include <functional>
#include <string>

namespace weir {

// Takes one line, without its newline, about something that works but perhaps not as the user expects.
using Warn = std::function<void(const std::string&)>;

}  // namespace weir
