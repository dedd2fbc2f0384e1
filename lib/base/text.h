// Small helpers for reading and writing users' text.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace weir {

bool equals_ignoring_case(std::string_view left, std::string_view right);

// Decimal, or hexadecimal after 0x. Leading zeros are decimal: 053 is 53.
std::optional<uint64_t> parse_number(std::string_view text);

// "; did you mean 'x'?" if one of `choices` is close to `word`, otherwise "; expected one of: a, b".
std::string suggest(std::string_view word, std::span<const std::string_view> choices);

// False for controls, line breaks, the byte-order mark, non-characters and the mark of a stray byte.
bool is_printable(uint32_t point);

// `text`, such as a file's name, with all that is not printable escaped, so that it stays on its line.
std::string printable(std::string_view text);

// `text` in single quotes for a message: cut short if long, with control characters escaped.
std::string quote_for_message(std::string_view text);

struct CodePoint {
  uint32_t value = 0;
  size_t size = 0;  // 0 if the bytes are not UTF-8
};
// `text` is not empty.
CodePoint first_code_point(std::string_view text);

bool is_utf8(std::string_view text);

// `text` with U+FFFD for each byte that is not UTF-8.
std::string as_utf8(std::string_view text);

// `text` as a double-quoted YAML string. JSON has its own writer, in json.h. Bytes that are not UTF-8
// become U+FFFD.
std::string yaml_quoted(std::string_view text);

// `text` as a YAML string that is safe in flow style: bare if it is a plain word, otherwise quoted.
std::string yaml_scalar(std::string_view text);
// The same for what may be meant as a number or a switch, which stays bare.
std::string yaml_value(std::string_view text);

}  // namespace weir
