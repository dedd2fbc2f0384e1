#pragma once

#include <string>

#include "weir/base/unique_fd.h"

namespace weir::test {

// Connects `socket` to this port of 127.0.0.1, and sends `request`.
UniqueFd send_to_loopback(UniqueFd socket, uint16_t port, std::string_view request);

// All that comes until the other end closes.
std::string read_until_closed(const UniqueFd& socket);

// The value of a series, written with its labels as on the page. Throws if there is none.
double series_value(const std::string& page, const std::string& series);

}  // namespace weir::test
