// batch: JSON lines as one transaction.
#include <fmt/core.h>

#include <algorithm>
#include <deque>

#include "change_encoder.h"
#include "commands.h"
#include "line_reader.h"
#include "weir/base/text.h"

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
  std::string json = R"({"ok":false,"errors":[)";
  for (const LineError& error : errors) {
    json +=
        fmt::format(R"({}{{"index":{},"line":{},"column":{},"message":{}}})", json.back() == '[' ? "" : ",",
                    error.index, error.place.line, error.place.column, weir::json_string(error.message));
  }
  print(json + "]}\n");
}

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
    print(fmt::format("{{\"ok\":true,\"dry_run\":{},\"changes\":{},\"policy_version\":{}}}\n", dry_run,
                      sent.size(), result.version));
  } else {
    remark(fmt::format("{} {} {}", sent.size(), sent.size() == 1 ? "change" : "changes",
                       dry_run ? "would be made" : "made"));
  }
  return 0;
}

}  // namespace

std::vector<Command> batch_commands() {
  return {
      {.name = "batch",
       .usage = "FILE",
       .help =
           "Make the changes in a file of JSON lines: all of them, or none.\n"
           "FILE may be - for stdin. The ops are add, replace, put and del. For example:\n\n"
           R"(  {"op":"add","stage":"edge","rule":{"name":"r8","match":{"dst_port":23},"verdict":"drop"}})"
           "\n"
           R"(  {"op":"del","stage":"edge","name":"r7"})",
       .least_words = 1,
       .most_words = 1,
       .options = {{"if-exists", "", "deleting an absent rule is no error"},
                   {"ttl", "DURATION", "delete the rules after this long, where a line has no \"ttl\""},
                   {"dry-run", "", "find the errors, and change nothing"},
                   kJsonOption},
       .run = run_batch}};
}

}  // namespace weirctl
