#pragma once

#include <chrono>
#include <list>
#include <string>
#include <variant>
#include <vector>
#include "weir/base/counter.h"
#include "weir/base/json.h"

namespace weir {

// What Prometheus is told of a figure. Dashboards and alerts depend on the names, so keep them.
struct Metric {
  enum class Type : uint8_t { None, Counter, Gauge };

  // The name comes behind "weir_". For Traffic it has "{}" in the place of `packets` and `bytes`.
  static constexpr Metric counter(const char* name, const char* help) { return {name, help, Type::Counter}; }
  static constexpr Metric gauge(const char* name, const char* help) { return {name, help, Type::Gauge}; }

  const char* name = nullptr;
  const char* help = nullptr;
  Type type = Type::None;
};

// A tree of typed figures. Its maker adds each figure once, with its key and its metric; JSON, Prometheus,
// DPDK's telemetry and `top` all read the tree. It is a plain value, so it may go to any thread. References
// to its nodes stay valid while it grows.
class Report {
 public:
  // Labels and infos are for Prometheus alone.
  enum class Kind : uint8_t { Object, List, Value, Label, Info };

  // A duration is milliseconds in JSON, and seconds in Prometheus. A null has no series.
  using Value = std::variant<std::monostate, bool, uint64_t, Decimal, std::chrono::milliseconds, std::string>;

  // Each adds a node and returns it. The items of a list have no key.
  Report& object(std::string_view key = {}) { return append(Kind::Object, key); }
  Report& list(std::string_view key) { return append(Kind::List, key); }
  Report& add(std::string_view key, Report subtree);
  Report& add(std::string_view key, Traffic traffic, Metric metric = {});

  template <class Figure>
  Report& add(std::string_view key, const Figure& figure, Metric metric = {}) {
    return append(Kind::Value, key, to_value(figure), metric);
  }

  // A series that is always 1, and is there for its labels.
  Report& info(Metric metric) { return append(Kind::Info, {}, uint64_t{1}, metric); }

  // These return this node. A label holds for every series in it.
  Report& add_traffic(Traffic traffic, Metric metric = {});  // as its members `packets` and `bytes`
  Report& label(std::string_view name, std::string_view text);

  Kind kind() const { return kind_; }
  const std::string& key() const { return key_; }
  const Value& value() const { return value_; }
  const Metric& metric() const { return metric_; }
  const std::list<Report>& children() const { return children_; }
  bool is_in_json() const { return kind_ != Kind::Label && kind_ != Kind::Info; }

  // `path` is keys joined by slashes. What is missing reads as null, which is also zero and the empty text.
  const Report& at(std::string_view path) const;
  bool has(std::string_view path) const { return at(path).value_.index() != 0; }
  double number(std::string_view path = {}) const;     // 1 for true
  std::string text(std::string_view path = {}) const;  // also of a whole number
  std::vector<const Report*> items(std::string_view path) const;

  void write(JsonWriter& json) const;
  void write_members(JsonWriter& json) const;
  std::string json() const;  // of an object, with a newline

  // Reads what json() wrote, which has no metrics. Throws Error if it is not a JSON object.
  static Report from_json(std::string_view text);

 private:
  template <class Figure>
  static Value to_value(const Figure& figure) {
    if constexpr (std::is_same_v<Figure, std::nullopt_t>) {
      return {};
    } else if constexpr (requires { figure.has_value(); }) {
      return figure ? to_value(*figure) : Value();
    } else if constexpr (std::is_convertible_v<Figure, std::string_view>) {
      return std::string(figure);
    } else if constexpr (std::is_integral_v<Figure> && !std::is_same_v<Figure, bool>) {
      return static_cast<uint64_t>(figure);
    } else {
      return figure;
    }
  }

  Report& append(Kind kind, std::string_view key, Value value = {}, Metric metric = {});

  Kind kind_ = Kind::Object;
  std::string key_;
  Value value_;
  Metric metric_;
  std::list<Report> children_;
};

}  // namespace weir
