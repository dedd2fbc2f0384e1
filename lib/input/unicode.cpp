#include "weir/input/unicode.h"

#include <unicode/ucnv.h>
#include <unicode/unistr.h>

#include <new>

namespace weir {
namespace {

// Null without a mark.
const char* marked_encoding(std::string_view bytes, int32_t& mark_size) {
  UErrorCode status = U_ZERO_ERROR;
  return ucnv_detectUnicodeSignature(bytes.data(), static_cast<int32_t>(bytes.size()), &mark_size, &status);
}

}  // namespace

bool has_byte_order_mark(std::string_view bytes) {
  int32_t mark_size = 0;
  return marked_encoding(bytes, mark_size) != nullptr;
}

std::string to_utf8(std::string_view bytes) {
  int32_t mark_size = 0;
  const char* const encoding = marked_encoding(bytes, mark_size);
  bytes.remove_prefix(mark_size);
  const icu::UnicodeString text(bytes.data(), static_cast<int32_t>(bytes.size()),
                                encoding != nullptr ? encoding : "UTF-8");
  if (text.isBogus() != 0) throw std::bad_alloc();
  std::string out;
  text.toUTF8String(out);
  return out;
}

}  // namespace weir
