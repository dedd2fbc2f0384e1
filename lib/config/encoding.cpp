#include "weir/config/encoding.h"

#include <algorithm>

#include "weir/base/error.h"
#include "weir/base/text.h"

namespace weir {
namespace {

bool is_plain_ascii(char c) { return (c >= ' ' && c < 0x7f) || c == '\n' || c == '\t' || c == '\r'; }

bool is_readable(uint32_t point) {
  if (point < 0x80) return is_plain_ascii(static_cast<char>(point));
  const bool non_character = (point >= 0xfdd0 && point <= 0xfdef) || point == 0xfffe || point == 0xffff;
  const bool surrogate = point >= 0xd800 && point <= 0xdfff;
  return point >= 0xa0 && point != 0x2028 && point != 0x2029 && point != 0xfeff && !non_character &&
         !surrogate;
}

void append_code_point(std::string& out, uint32_t point) {
  if (point == 0) {
    const size_t line_start = out.rfind('\n') + 1;
    throw InputError("found a zero byte; this is not a text file",
                     {static_cast<uint32_t>(std::count(out.begin(), out.end(), '\n') + 1),
                      static_cast<uint32_t>(out.size() - line_start + 1)});
  }
  if (!is_readable(point)) {
    out += kUnreadableMark;
  } else if (point < 0x80) {
    out += static_cast<char>(point);
  } else {
    const int following = point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
    out += static_cast<char>(0xff80 >> following | point >> 6 * following);
    for (int i = following - 1; i >= 0; --i) out += static_cast<char>(0x80 | (point >> 6 * i & 0x3f));
  }
}

std::string from_utf16(std::string_view bytes, bool big_endian) {
  const auto unit = [&](size_t at) -> uint32_t {
    return static_cast<uint8_t>(bytes[at + (big_endian ? 0 : 1)]) << 8 |
           static_cast<uint8_t>(bytes[at + (big_endian ? 1 : 0)]);
  };
  std::string out;
  out.reserve(bytes.size() / 2);
  for (size_t at = unit(0) == 0xfeff ? 2 : 0; at + 2 <= bytes.size(); at += 2) {
    uint32_t point = unit(at);
    if ((point & 0xfc00) == 0xd800 && at + 4 <= bytes.size() && (unit(at + 2) & 0xfc00) == 0xdc00) {
      at += 2;
      point = 0x10000 + ((point & 0x3ff) << 10 | (unit(at) & 0x3ff));
    }
    append_code_point(out, point);
  }
  if (bytes.size() % 2 != 0) out += kUnreadableMark;
  return out;
}

std::string from_utf8_or_latin1(std::string_view bytes) {
  std::string out;
  out.reserve(bytes.size());
  while (true) {
    const size_t plain =
        std::find_if(bytes.begin(), bytes.end(), [](char c) { return !is_plain_ascii(c); }) - bytes.begin();
    out += bytes.substr(0, plain);
    bytes.remove_prefix(plain);
    if (bytes.empty()) return out;
    const CodePoint point = first_code_point(bytes);
    append_code_point(out, point.size == 0 ? static_cast<uint8_t>(bytes[0]) : point.value);
    bytes.remove_prefix(std::max<size_t>(point.size, 1));
  }
}

}  // namespace

std::string to_utf8(std::string_view bytes) {
  if (bytes.size() >= 2) {
    if (bytes.starts_with("\xff\xfe") || (bytes[0] != 0 && bytes[1] == 0)) return from_utf16(bytes, false);
    if (bytes.starts_with("\xfe\xff") || (bytes[0] == 0 && bytes[1] != 0)) return from_utf16(bytes, true);
  }
  while (bytes.starts_with("\xef\xbb\xbf")) bytes.remove_prefix(3);
  if (bytes.ends_with('\x1a')) bytes.remove_suffix(1);  // the end-of-file mark of DOS
  return from_utf8_or_latin1(bytes);
}

}  // namespace weir
