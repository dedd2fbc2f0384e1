#include "weir/control/command.h"

#include <fmt/core.h>

#include <algorithm>

#include "weir/base/error.h"
#include "weir/base/text.h"

namespace weir::control {

Command::Command(const Request& request) : name_(name_in(request)) {
  if (name_.empty()) throw InputError("a command must begin with its name");
  // A long value comes in many pieces, and is copied only once.
  std::map<std::string_view, std::vector<std::string_view>> pieces;
  bool first = true;
  for (const Request::Frame& frame : request.frames) {
    for (wire::Reader records(frame.records()); !records.empty(); first = false) {
      const wire::Record record = records.record();
      if (first) continue;
      if (record.tag != wire::Tag::Argument) throw InputError("only arguments may follow a command's name");
      wire::Reader fields(record.body);
      const std::string_view key = fields.short_text();
      pieces[key].push_back(fields.rest());
    }
  }
  for (const auto& [key, parts] : pieces) {
    size_t size = 0;
    for (const std::string_view part : parts) size += part.size();
    std::string& value = arguments_[key];
    value.reserve(size);
    for (const std::string_view part : parts) value += part;
  }
}

std::string_view Command::name_in(const Request& request) noexcept {
  // The connection has made sure that a frame holds whole records.
  wire::Reader records(request.frames.front().records());
  if (records.empty()) return {};
  const wire::Record first = records.record();
  return first.tag == wire::Tag::Command ? first.body : ByteView();
}

void Command::takes(std::span<const std::string_view> keys) const {
  for (const auto& [key, value] : arguments_) {
    if (key == "op" || std::find(keys.begin(), keys.end(), key) != keys.end()) continue;
    throw InputError(
        fmt::format("{} takes no argument {}{}", name_, quote_for_message(key), suggest(key, keys)));
  }
}

std::string_view Command::text(std::string_view key) const {
  const auto found = arguments_.find(key);
  return found == arguments_.end() ? std::string_view() : found->second;
}

uint64_t Command::number(std::string_view key, uint64_t most) const {
  if (text(key).empty()) return 0;
  const std::optional<uint64_t> value = parse_number(text(key));
  if (value && *value <= most) return *value;
  throw InputError(
      fmt::format("{} is {}; expected a number from 0 to {}", key, quote_for_message(text(key)), most));
}

bool Command::wants_json() const {
  const std::string_view format = text("format");
  if (format.empty() || format == "text" || format == "json") return format == "json";
  throw InputError(fmt::format("format is {}; expected text or json", quote_for_message(format)));
}

}  // namespace weir::control
