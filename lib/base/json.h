// Writes JSON. Text that is not UTF-8 gets U+FFFD for each stray byte, so the output is always valid.
#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace weir {

// A number with this many digits behind the point. One that is not finite is written as null.
struct Decimal {
  double value = 0;
  int places = 2;
};

// For text whose absence is an empty string.
inline std::optional<std::string_view> null_if_empty(std::string_view text) {
  return text.empty() ? std::nullopt : std::optional(text);
}

// Writes one value. It only appends to `out`, which the caller may drain between calls. Belongs to one
// thread.
//
//   json.object([&] {
//     json.field("name", name);
//     json.array("ports", [&] { for (uint16_t port : ports) json.value(port); });
//   });
class JsonWriter {
 public:
  explicit JsonWriter(std::string& out);
  ~JsonWriter();

  void key(std::string_view name);

  void value(std::string_view text);
  void value(const char* text) { value(std::string_view(text)); }
  void value(bool flag);
  void value(Decimal number);
  void value(double number) = delete;  // say how many digits matter
  void value(std::nullopt_t /*null*/);

  template <std::integral Number>
  void value(Number number) {
    std::is_signed_v<Number> ? signed_value(number) : unsigned_value(number);
  }

  template <class Value>
  void value(const std::optional<Value>& maybe) {
    maybe ? value(*maybe) : value(std::nullopt);
  }

  template <class Value>
  void field(std::string_view name, const Value& content) {
    key(name);
    value(content);
  }

  // The value if the condition holds, and otherwise null.
  template <class Value>
  void field_or_null(std::string_view name, bool condition, const Value& content) {
    condition ? field(name, content) : field(name, std::nullopt);
  }

  // `fill()` writes the members or the items.
  template <class Fill>
  void object(Fill fill) {
    begin_object();
    fill();
    end_object();
  }

  template <class Fill>
  void array(Fill fill) {
    begin_array();
    fill();
    end_array();
  }

  template <class Fill>
  void object(std::string_view name, Fill fill) {
    key(name);
    object(fill);
  }

  template <class Fill>
  void array(std::string_view name, Fill fill) {
    key(name);
    array(fill);
  }

  // An array of plain values.
  template <class Values>
  void values(std::string_view name, const Values& all) {
    array(name, [&] {
      for (const auto& each : all) value(each);
    });
  }

 private:
  struct Backend;

  void signed_value(int64_t number);
  void unsigned_value(uint64_t number);
  void begin_object();
  void end_object();
  void begin_array();
  void end_array();

  std::unique_ptr<Backend> backend_;
};

// One object and a newline. `fill(JsonWriter&)` writes its members.
template <class Fill>
std::string json_line(Fill fill) {
  std::string out;
  JsonWriter json(out);
  json.object([&] { fill(json); });
  out += '\n';
  return out;
}

}  // namespace weir
