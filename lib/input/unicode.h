#pragma once

#include <string>
#include <string_view>

namespace weir {

bool has_byte_order_mark(std::string_view bytes);

// The text as UTF-8, without its byte-order mark. It is in the encoding that the mark names, or else in
// UTF-8. Bytes that are no character become U+FFFD. `bytes` is below 2 GiB.
std::string to_utf8(std::string_view bytes);

}  // namespace weir
