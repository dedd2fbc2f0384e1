#include "weir/base/json.h"

#include <fmt/core.h>
#include <rapidjson/writer.h>

#include <algorithm>
#include <cmath>

#include "weir/base/text.h"

namespace weir {
namespace json_detail {

// NOLINTBEGIN(readability-identifier-naming): RapidJSON chooses these names
struct StringStream {
  using Ch = char;

  void Put(char byte) { out += byte; }
  void Flush() {}

  std::string& out;
};

// RapidJSON's own allocator returns null when memory runs out, and the writer does not check for that.
struct ThrowingAllocator {
  static void* Realloc(void* old, size_t old_size, size_t size) {
    void* const grown = ::operator new(size);
    std::copy_n(static_cast<char*>(old), std::min(old_size, size), static_cast<char*>(grown));
    Free(old);
    return grown;
  }

  static void Free(void* block) { ::operator delete(block); }
};
// NOLINTEND(readability-identifier-naming)

}  // namespace json_detail

struct JsonWriter::Backend {
  explicit Backend(std::string& out) : stream{out} {}

  using Stream = json_detail::StringStream;
  using Allocator = json_detail::ThrowingAllocator;

  Stream stream;
  Allocator allocator;
  rapidjson::Writer<Stream, rapidjson::UTF8<>, rapidjson::UTF8<>, Allocator> writer{stream, &allocator};
};

JsonWriter::JsonWriter(std::string& out) : backend_(std::make_unique<Backend>(out)) {}
JsonWriter::~JsonWriter() = default;

void JsonWriter::key(std::string_view name) { value(name); }

void JsonWriter::value(std::string_view text) {
  if (!is_utf8(text)) return value(as_utf8(text));
  backend_->writer.String(text.empty() ? "" : text.data(), static_cast<rapidjson::SizeType>(text.size()));
}

void JsonWriter::value(Decimal number) {
  if (!std::isfinite(number.value)) return value(std::nullopt);
  const std::string digits = fmt::format("{:.{}f}", number.value, number.places);
  backend_->writer.RawValue(digits.data(), digits.size(), rapidjson::kNumberType);
}

void JsonWriter::value(bool flag) { backend_->writer.Bool(flag); }
void JsonWriter::value(std::nullopt_t /*null*/) { backend_->writer.Null(); }
void JsonWriter::signed_value(int64_t number) { backend_->writer.Int64(number); }
void JsonWriter::unsigned_value(uint64_t number) { backend_->writer.Uint64(number); }
void JsonWriter::begin_object() { backend_->writer.StartObject(); }
void JsonWriter::end_object() { backend_->writer.EndObject(); }
void JsonWriter::begin_array() { backend_->writer.StartArray(); }
void JsonWriter::end_array() { backend_->writer.EndArray(); }

}  // namespace weir
