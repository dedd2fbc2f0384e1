#include "weir/modules/sets/set_report.h"

#include <fmt/core.h>

#include <utility>

#include "weir/base/duration.h"
#include "weir/base/table.h"
#include "weir/base/text.h"

namespace weir::control {
namespace {

constexpr size_t kMostOriginsShown = 20;

std::string edit_text(const SetEdits::Key& key, const SetEdits::Edit& edit) {
  std::string text =
      fmt::format("{} {} at run time", sets::print_range(key.prefix), key.in ? "added" : "removed");
  return edit.expires == Deadline() ? text
                                    : text + ", for another " + print_duration(time_left(edit.expires));
}

void write_edit_json(JsonWriter& json, const SetEdits::Key& key, const SetEdits::Edit& edit) {
  json.object([&] {
    json.field("entry", sets::print_range(key.prefix));
    json.field("op", key.in ? "add" : "del");
    json.field_or_null("ttl_ms", edit.expires != Deadline(), time_left(edit.expires).count());
  });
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

void write_holding(JsonWriter& json, const LiveSet& set, const Holding& holding) {
  const auto write_line = [&](const ListLine& line, bool is_exception) {
    json.object([&] {
      json.field("entry", sets::print_range(line.range));
      json.field("file", set.list().source);
      json.field("line", line.line);
      json.field("exception", is_exception);
    });
  };
  json.field("name", set.declared.name);
  json.field("holds", holding.extent);
  json.array("lines", [&] {
    for (const ListLine& line : holding.lines) write_line(line, false);
    for (const ListLine& line : holding.exceptions) write_line(line, true);
  });
  json.array("changes", [&] {
    for (const auto& [key, edit] : holding.edits) write_edit_json(json, key, edit);
  });
}

// `status` is part of the metrics' page too, so only one of the two reports may name the series.
void add_feed(Report& out, const LiveSet& set, bool with_metrics) {
  const auto metric = [&](Metric named) { return with_metrics ? named : Metric(); };
  const Feed& feed = *set.feed;
  out.add("url", feed.shown_url);
  out.add("refresh_ms", set.declared.feed.refresh);
  out.add("age_ms", feed.age(),
          metric(Metric::gauge("set_feed_age_seconds", "Time since the server sent or confirmed the list.")));
  out.add("failing", feed.failures_in_row != 0,
          metric(Metric::gauge("set_feed_failing", "1 if the last download failed or was refused.")));
  out.add("stale", feed.is_stale(set.declared.feed),
          metric(Metric::gauge("set_feed_stale", "1 if two refreshes were missed, or no list has come.")));
  out.add("failures", feed.failures,
          metric(Metric::counter("set_feed_failures_total", "Downloads that failed or were refused.")));
  out.add("error", null_if_empty(feed.error));
  out.add("downloading", feed.running || feed.asked_for);
}

bool is_in_trouble(const LiveSet& set) {
  return set.feed->failures_in_row != 0 || set.feed->is_stale(set.declared.feed);
}

// Such as "'drop' is from 5m ago".
std::string feed_text(const LiveSet& set) {
  const Feed& feed = *set.feed;
  const std::optional<std::chrono::milliseconds> age = feed.age();
  std::string text = quote_for_message(set.declared.name);
  if (age) {
    text += fmt::format(" is {}from {} ago", feed.is_stale(set.declared.feed) ? "stale, " : "",
                        print_duration(std::max<std::chrono::milliseconds>(*age, std::chrono::seconds(1))));
  } else {
    text += " has had no download yet";
  }
  return feed.error.empty() ? text : text + "; the last one failed: " + feed.error;
}

}  // namespace

void add_feeds(Report& into, std::span<const LiveSet> all) {
  Report& items = into.list("feeds");
  for (const LiveSet& set : all) {
    if (!set.feed) continue;
    Report& out = items.object();
    out.add("set", set.declared.name);
    add_feed(out, set, false);
  }
}

std::string feed_lines(std::span<const LiveSet> all) {
  std::string text;
  for (const LiveSet& set : all) {
    if (set.feed)
      text += fmt::format("{:<13}{}\n", is_in_trouble(set) ? "FEED FAILED:" : "feed:", feed_text(set));
  }
  return text;
}

std::vector<std::string> feed_alarms(std::span<const LiveSet> all) {
  std::vector<std::string> lines;
  for (const LiveSet& set : all) {
    if (set.feed && is_in_trouble(set)) lines.push_back("FEED FAILED: " + feed_text(set));
  }
  return lines;
}

void add_sets(Report& into, std::span<const LiveSet> all) {
  Report& items = into.list("sets");
  for (const LiveSet& set : all) {
    const AddressList& list = set.list();
    Report& out = items.object().label("set", set.declared.name);
    out.add("name", set.declared.name);
    out.add("source", null_if_empty(list.source));
    out.add("format", list.format);
    out.add("entries", list.accepted(), Metric::gauge("set_entries", "Entries of the set's list."));
    out.add("rejected", list.rejected);
    out.add("changes", set.edits->size(),
            Metric::gauge("set_changes", "Prefixes added or removed at run time."));
    if (set.feed) add_feed(out.object("feed"), set, true);
  }
}

std::string report_sets(std::span<const LiveSet> all, bool json) {
  if (json) {
    Report report;
    add_sets(report, all);
    return report.json();
  }
  Table table({"SET", "SOURCE", "FORMAT", "ENTRIES", "REJECTED", "RUN-TIME CHANGES"}, 3);

  for (const LiveSet& set : all) {
    const AddressList& list = set.list();
    table.add({set.declared.name, list.source.empty() ? "-" : list.source, std::string(list.format),
               std::to_string(list.accepted()), std::to_string(list.rejected),
               std::to_string(set.edits->size())});
  }
  const std::string feeds = feed_lines(all);
  return feeds.empty() ? table.text() : table.text() + "\n" + feeds;
}

void report_contents(const LiveSet& set, bool json, Reply& reply) {
  std::string out;
  const auto for_each_edit = [&](auto write) {
    for (const auto& [key, edit] : set.edits->all()) {
      write(key, edit);
      reply.output_if_long(out);
    }
  };
  const auto for_each_range = [&](auto write) {
    set.edits->over(set.list().set)->contents().view().for_each([&](const sets::AnyRange& range) {
      write(sets::print_range(range));
      reply.output_if_long(out);
    });
  };

  if (!json) {
    for_each_edit([&](const auto& key, const auto& edit) { out += "# " + edit_text(key, edit) + "\n"; });
    for_each_range([&](const std::string& range) { out.append(range).append("\n"); });
    return reply.output(out);
  }
  JsonWriter writer(out);
  writer.object([&] {
    writer.array("changes", [&] {
      for_each_edit([&](const auto& key, const auto& edit) { write_edit_json(writer, key, edit); });
    });
    writer.array("addresses",
                 [&] { for_each_range([&](const std::string& range) { writer.value(range); }); });
  });
  reply.output(out + "\n");
}

std::string report_holders(std::span<const LiveSet> all, const sets::AnyRange& range, bool json) {
  const auto for_each_holder = [&](auto visit) {
    for (const LiveSet& set : all) {
      const Holding holding(set, range);
      if (!holding.lines.empty() || !holding.edits.empty()) visit(set, holding);
    }
  };
  if (json) {
    return json_line([&](JsonWriter& writer) {
      writer.array("sets", [&] {
        for_each_holder([&](const LiveSet& set, const Holding& holding) {
          writer.object([&] { write_holding(writer, set, holding); });
        });
      });
    });
  }
  std::string out;
  for_each_holder(
      [&](const LiveSet& set, const Holding& holding) { out += holding_text(set, holding, range); });
  return out.empty() ? "no set holds " + sets::print_range(range) + "\n" : out;
}

}  // namespace weir::control
