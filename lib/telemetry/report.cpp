#include "weir/telemetry/report.h"
#include <rapidjson/document.h>
#include <algorithm>
#include "weir/base/error.h"

namespace weir {
namespace {

void add_json_value(Report& parent, std::string_view key, const rapidjson::Value& value, unsigned depth);

void add_json_members(Report& object, const rapidjson::Value& value, unsigned depth) {
  for (const auto& member : value.GetObject())
    add_json_value(object, {member.name.GetString(), member.name.GetStringLength()}, member.value, depth + 1);
}

void add_json_value(Report& parent, std::string_view key, const rapidjson::Value& value, unsigned depth) {
  constexpr unsigned kDeepest = 32;
  if (depth > kDeepest) throw Error("the daemon's answer is nested too deeply");
  if (value.IsObject()) {
    add_json_members(parent.object(key), value, depth);
  } else if (value.IsArray()) {
    Report& list = parent.list(key);
    for (const rapidjson::Value& item : value.GetArray()) add_json_value(list, {}, item, depth + 1);
  } else if (value.IsString()) {
    parent.add(key, std::string_view(value.GetString(), value.GetStringLength()));
  } else if (value.IsBool()) {
    parent.add(key, value.GetBool());
  } else if (value.IsUint64()) {
    parent.add(key, value.GetUint64());
  } else if (value.IsNumber()) {
    parent.add(key, Decimal{value.GetDouble(), 6});
  } else {
    parent.add(key, std::nullopt);
  }
}

}  // namespace

Report& Report::append(Kind kind, std::string_view key, Value value, Metric metric) {
  Report& child = children_.emplace_back();
  child.kind_ = kind;
  child.key_ = key;
  child.value_ = std::move(value);
  child.metric_ = metric;
  return child;
}

Report& Report::add(std::string_view key, Report subtree) {
  subtree.key_ = key;
  return children_.emplace_back(std::move(subtree));
}

Report& Report::add(std::string_view key, Traffic traffic, Metric metric) {
  return object(key).add_traffic(traffic, metric);
}

Report& Report::add_traffic(Traffic traffic, Metric metric) {
  add("packets", traffic.packets, metric);
  add("bytes", traffic.bytes, metric);
  return *this;
}

Report& Report::label(std::string_view name, std::string_view text) {
  append(Kind::Label, name, std::string(text));
  return *this;
}

const Report& Report::at(std::string_view path) const {
  static const Report missing;
  if (path.empty()) return *this;
  const std::string_view first = path.substr(0, path.find('/'));
  for (const Report& child : children_) {
    if (child.is_in_json() && child.key_ == first)
      return child.at(path.substr(std::min(first.size() + 1, path.size())));
  }
  return missing;
}

double Report::number(std::string_view path) const {
  const Value& found = at(path).value_;
  if (const auto* whole = std::get_if<uint64_t>(&found)) return static_cast<double>(*whole);
  if (const auto* decimal = std::get_if<Decimal>(&found)) return decimal->value;
  if (const auto* time = std::get_if<std::chrono::milliseconds>(&found))
    return static_cast<double>(time->count());
  const auto* flag = std::get_if<bool>(&found);
  return flag != nullptr && *flag ? 1 : 0;
}

std::string Report::text(std::string_view path) const {
  const Value& found = at(path).value_;
  if (const auto* whole = std::get_if<uint64_t>(&found)) return std::to_string(*whole);
  const auto* held = std::get_if<std::string>(&found);
  return held != nullptr ? *held : std::string();
}

std::vector<const Report*> Report::items(std::string_view path) const {
  std::vector<const Report*> found;
  for (const Report& child : at(path).children_) {
    if (child.is_in_json()) found.push_back(&child);
  }
  return found;
}

void Report::write(JsonWriter& json) const {
  if (kind_ == Kind::Object) return json.object([&] { write_members(json); });
  if (kind_ == Kind::List) return json.array([&] { write_members(json); });
  const auto write_value = [&]<class Held>(const Held& held) {
    if constexpr (std::is_same_v<Held, std::monostate>) {
      json.value(std::nullopt);
    } else if constexpr (std::is_same_v<Held, std::chrono::milliseconds>) {
      json.value(held.count());
    } else {
      json.value(held);
    }
  };
  std::visit(write_value, value_);
}

void Report::write_members(JsonWriter& json) const {
  for (const Report& child : children_) {
    if (!child.is_in_json()) continue;
    if (kind_ == Kind::Object) json.key(child.key_);
    child.write(json);
  }
}

std::string Report::json() const {
  return json_line([this](JsonWriter& writer) { write_members(writer); });
}

Report Report::from_json(std::string_view text) {
  rapidjson::Document document;
  document.Parse<rapidjson::kParseIterativeFlag>(text.data(), text.size());
  if (document.HasParseError() || !document.IsObject())
    throw Error("the daemon's answer is not a JSON object");
  Report report;
  add_json_members(report, document, 0);
  return report;
}

}  // namespace weir
