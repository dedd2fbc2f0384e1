// batch: JSON lines as one transaction.
#include <fmt/core.h>

#include <algorithm>
#include <deque>

#include "change_encoder.h"
#include "commands.h"
#include "line_reader.h"
#include "weir/base/json.h"

namespace weirctl {
namespace {

struct LineError {
  size_t index = 0;  // among the lines that are not blank
  weir::Position place;
  std::string message;
};

struct SentChange {
  uint32_t index = 0;
  weir::Position place;
};

void write_line_error(weir::JsonWriter& json, const LineError& error) {
  json.object([&] {
    json.field("index", error.index);
    json.field("line", error.place.line);
    json.field("column", error.place.column);
    json.field("message", error.message);
  });
}

void report_errors(const Arguments& arguments, const std::string& file, std::vector<LineError>& errors) {
  std::stable_sort(errors.begin(), errors.end(),
                   [](const LineError& left, const LineError& right) { return left.index < right.index; });
  const size_t shown = isatty(STDERR_FILENO) != 0 ? std::min<size_t>(errors.size(), 50) : errors.size();
  std::string text;
  for (const LineError& error : std::span(errors).first(shown)) {
    text += fmt::format("{}:{}:{}: {}\n", file, error.place.line, error.place.column, error.message);
  }
  if (shown < errors.size())
    text += fmt::format("and {} more; redirect stderr to see them all\n", errors.size() - shown);
  remark(fmt::format("{}weirctl: {} bad {}; nothing was changed", text, errors.size(),
                     errors.size() == 1 ? "line" : "lines"));
  if (!arguments.has("json")) return;
  print(weir::json_line([&](weir::JsonWriter& json) {
    json.field("ok", false);
    json.array("errors", [&] {
      for (const LineError& error : errors) write_line_error(json, error);
    });
  }));
}

}  // namespace

int run_batch(const Arguments& arguments) {
  // Small enough for the socket's buffer, so that the daemon reads one part while the next is being parsed.
  constexpr size_t kPartBytes = size_t{90} << 10;
  // Past this many, the file is surely not a batch, and the rest would only fill the memory.
  constexpr size_t kMostBadLines = 100'000;
  const BatchDefaults defaults{arguments.has("if-exists"), arguments.duration("ttl")};
  Input input(arguments.words[0]);
  weir::client::Client client = connect_to_change(arguments);
  ChangeEncoder encoder(client, defaults);

  weir::client::Batch part;
  std::deque<SentChange> sent;
  std::vector<LineError> errors;
  LineReader lines(input);
  while (const std::optional<std::string_view> line = lines.next()) {
    if (line->find_first_not_of(" \t\r") == std::string_view::npos) continue;
    const auto index = static_cast<uint32_t>(sent.size() + errors.size());
    try {
      sent.push_back({index, encoder.encode(*line, lines.line_number(), part)});
    } catch (const weir::InputError& error) {
      errors.push_back({index, error.position(), error.what()});
      if (errors.size() < kMostBadLines) continue;
      errors.back().message += "; the lines after this one were not read";
      break;
    }
    if (part.bytes().size() < kPartBytes) continue;
    client.send_part(part);
    part.clear();
  }

  // The daemon tries the good lines even so, so that one run shows every mistake.
  const bool dry_run = arguments.has("dry-run");
  weir::client::Result result = dry_run || !errors.empty() ? client.check(part) : client.commit(part);
  for (weir::client::ChangeError& error : result.errors) {
    SentChange change = sent.at(error.index);
    if (error.position.line == 1) change.place.column += error.position.column - 1;
    errors.push_back({change.index, change.place, std::move(error.message)});
  }
  if (!errors.empty()) {
    report_errors(arguments, input.name(), errors);
    return 2;
  }
  for (const std::string& note : result.notes) remark(note);
  if (arguments.has("json")) {
    print(weir::json_line([&](weir::JsonWriter& json) {
      json.field("ok", true);
      json.field("dry_run", dry_run);
      json.field("changes", sent.size());
      json.field("policy_version", result.version);
    }));
  } else {
    remark(fmt::format("{} {} {}", sent.size(), sent.size() == 1 ? "change" : "changes",
                       dry_run ? "would be made" : "made"));
  }
  return 0;
}

}  // namespace weirctl
