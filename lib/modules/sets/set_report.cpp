#include "weir/modules/sets/set_report.h"

#include <fmt/core.h>

#include <utility>

#include "weir/base/duration.h"
#include "weir/base/table.h"
#include "weir/base/text.h"

namespace weir::control {
namespace {

constexpr size_t kMostOriginsShown = 20;

void append_item(std::string& json_list, std::string_view item) {
  json_list.append(json_list.empty() ? "" : ",").append(item);
}

std::string edit_text(const SetEdits::Key& key, const SetEdits::Edit& edit) {
  std::string text =
      fmt::format("{} {} at run time", sets::print_range(key.prefix), key.in ? "added" : "removed");
  return edit.expires == Deadline() ? text
                                    : text + ", for another " + print_duration(time_left(edit.expires));
}

std::string edit_json(const SetEdits::Key& key, const SetEdits::Edit& edit) {
  return fmt::format(R"({{"entry":"{}","op":"{}","ttl_ms":{}}})", sets::print_range(key.prefix),
                     key.in ? "add" : "del",
                     edit.expires == Deadline() ? "null" : std::to_string(time_left(edit.expires).count()));
}

// What one set has to say about a range.
struct Holding {
  Holding(const LiveSet& set, const sets::AnyRange& range)
      : lines(set.list().find(range, kMostOriginsShown)) {
    const sets::Addresses asked = sets::Addresses::of({&range, 1});
    const sets::Addresses held = set.edits->over(*set.list().set, asked);
    extent = held == asked ? "all" : held.view().empty() ? "none" : "part";
    edits = set.edits->overlapping(asked);
    edits.resize(std::min(edits.size(), kMostOriginsShown));
    for (const ListLine& line : set.list().exceptions) {
      const bool meets =
          line.range.ipv6 == range.ipv6 && line.range.first <= range.last && line.range.last >= range.first;
      if (meets && exceptions.size() < kMostOriginsShown) exceptions.push_back(line);
    }
  }

  std::string_view extent;
  std::vector<ListLine> lines;
  std::vector<ListLine> exceptions;
  std::vector<SetEdits::Entry> edits;
};

std::string holding_text(const LiveSet& set, const Holding& holding, const sets::AnyRange& range) {
  std::string text = fmt::format("{} {} {}\n", yaml_scalar(set.declared.name),
                                 holding.extent == "all"    ? "holds"
                                 : holding.extent == "part" ? "holds part of"
                                                            : "does not hold",
                                 sets::print_range(range));
  for (const ListLine& line : holding.lines)
    text += fmt::format("  {}: {}\n", set.list().place(line.line), sets::print_range(line.range));
  for (const ListLine& line : holding.exceptions)
    text += fmt::format("  {}: except {}\n", set.list().place(line.line), sets::print_range(line.range));
  for (const auto& [key, edit] : holding.edits) text += "  " + edit_text(key, edit) + "\n";
  return text;
}

std::string holding_json(const LiveSet& set, const Holding& holding) {
  std::string lines;
  for (const std::vector<ListLine>* kind : {&holding.lines, &holding.exceptions}) {
    for (const ListLine& line : *kind) {
      append_item(lines, fmt::format(R"({{"entry":"{}","file":{},"line":{},"exception":{}}})",
                                     sets::print_range(line.range), json_string(set.list().source), line.line,
                                     kind == &holding.exceptions));
    }
  }
  std::string changes;
  for (const auto& [key, edit] : holding.edits) append_item(changes, edit_json(key, edit));
  return fmt::format(R"({{"name":{},"holds":"{}","lines":[{}],"changes":[{}]}})",
                     json_string(set.declared.name), holding.extent, lines, changes);
}

}  // namespace

std::string report_sets(std::span<const LiveSet> all, bool json) {
  Table table({"SET", "SOURCE", "FORMAT", "ENTRIES", "REJECTED", "RUN-TIME CHANGES"}, 3);
  std::string items;
  for (const LiveSet& set : all) {
    const AddressList& list = set.list();
    table.add({set.declared.name, list.source.empty() ? "-" : list.source, std::string(list.format),
               std::to_string(list.accepted()), std::to_string(list.rejected),
               std::to_string(set.edits->size())});
    append_item(
        items,
        fmt::format(R"({{"name":{},"source":{},"format":"{}","entries":{},"rejected":{},"changes":{}}})",
                    json_string(set.declared.name), list.source.empty() ? "null" : json_string(list.source),
                    list.format, list.accepted(), list.rejected, set.edits->size()));
  }
  return json ? "{\"sets\":[" + items + "]}\n" : table.text();
}

void report_contents(const LiveSet& set, bool json, Reply& reply) {
  std::string out = json ? "{\"changes\":[" : "";
  const char* separator = "";
  for (const auto& [key, edit] : set.edits->all()) {
    out += json ? std::exchange(separator, ",") + edit_json(key, edit) : "# " + edit_text(key, edit) + "\n";
    reply.output_if_long(out);
  }
  if (json) out += "],\"addresses\":[";
  separator = "";
  set.edits->over(set.list().set)->contents().view().for_each([&](const sets::AnyRange& range) {
    const std::string text = sets::print_range(range);
    out += json ? std::exchange(separator, ",") + json_string(text) : text + "\n";
    reply.output_if_long(out);
  });
  reply.output(json ? out + "]}\n" : out);
}

std::string report_holders(std::span<const LiveSet> all, const sets::AnyRange& range, bool json) {
  std::string out;
  for (const LiveSet& set : all) {
    const Holding holding(set, range);
    if (holding.lines.empty() && holding.edits.empty()) continue;
    if (json) {
      append_item(out, holding_json(set, holding));
    } else {
      out += holding_text(set, holding, range);
    }
  }
  if (json) return "{\"sets\":[" + out + "]}\n";
  return out.empty() ? "no set holds " + sets::print_range(range) + "\n" : out;
}

}  // namespace weir::control
