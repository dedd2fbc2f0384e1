#include "weir/modules/sets/set_text.h"

#include <fmt/format.h>

#include "weir/base/duration.h"
#include "weir/base/text.h"
#include "weir/config/port_text.h"
#include "weir/config/section.h"
#include "weir/modules/sets/download.h"
#include "weir/modules/sets/lists/list_entry.h"
#include "weir/modules/sets/lists/list_reader.h"
#include "weir/pipeline/argument.h"

namespace weir {
namespace {

std::vector<std::string> texts_of(const Node* node) {
  std::vector<std::string> texts;
  if (node == nullptr) return texts;
  for (const Node& item : node->one_or_more()) texts.emplace_back(item.text());
  return texts;
}

ListOptions read_list_options(const Section& section, const Node& declaration) {
  ListOptions options{.columns = texts_of(section.find("column")), .ipsets = texts_of(section.find("ipset"))};
  if (const Node* force = section.find("force")) options.force = parse_switch(*force);
  if (const Node* format = section.find("format"))
    options.format = static_cast<ListFormat>(parse_choice(*format, "format", kListFormatNames));
  if (const Node* where = section.find("where")) {
    if (where->kind() != Node::Kind::Map) where->fail("`where` maps columns to values, as in {country: XA}");
    for (const auto& [column, values] : where->members()) {
      options.where.push_back({std::string(column.text()), texts_of(&values)});
      if (options.where.back().values.empty()) values.fail("a column of `where` needs a value");
    }
  }
  const Node* const pattern = section.find("pattern");
  if (pattern != nullptr) options.pattern = pattern->text();
  if (pattern != nullptr && options.pattern.empty()) pattern->fail("`pattern` is empty");
  try {
    require_valid(options);
  } catch (const InputError& error) {
    (pattern != nullptr ? *pattern : declaration).fail(error.what());
  }
  return options;
}

std::chrono::milliseconds read_feed_time(const Node& node, std::string_view key, std::chrono::hours longest) {
  const std::string_view text = node.text();
  std::chrono::milliseconds time{};
  try {
    time = parse_duration(text);
  } catch (const InputError& error) {
    node.fail(error.what());
  }
  if (time.count() % 1000 != 0 || time > longest) {
    node.fail(fmt::format("{} is {}; expected whole seconds, from 1s to {}", key, quote_for_message(text),
                          print_duration(longest)));
  }
  return time;
}

FeedSpec read_feed(const Section& section) {
  FeedSpec feed;
  const Node* const url = section.find("url");
  if (url == nullptr) {
    for (const std::string_view key : {"refresh", "timeout", "max_size"}) {
      if (const Node* node = section.find(key))
        node->fail(fmt::format("`{}` is for a set with a `url`", key));
    }
    return feed;
  }
  if (section.find("file") != nullptr || section.find("addresses") != nullptr)
    url->fail("a set with a `url` takes no `file` or `addresses`; a rule can name two sets");
  feed.url = url->text();
  try {
    require_feed_url(feed.url);
  } catch (const InputError& error) {
    url->fail(error.what());
  }
  if (const Node* time = section.find("refresh"))
    feed.refresh = read_feed_time(*time, "refresh", std::chrono::days(365));
  if (const Node* time = section.find("timeout"))
    feed.timeout = read_feed_time(*time, "timeout", std::chrono::hours(1));
  if (const Node* size = section.find("max_size"))
    feed.max_size = parse_action_amount(*size, "max_size", 1, kMaxListBytes);
  return feed;
}

// Exactly, which print_duration is not.
std::string print_feed_time(std::chrono::milliseconds time) {
  const std::string brief = print_duration(time);
  return parse_duration(brief) == time ? brief : fmt::format("{}s", time.count() / 1000);
}

void print_feed(std::vector<std::string>& keys, const FeedSpec& feed) {
  if (feed.url.empty()) return;
  keys.push_back("url: " + yaml_scalar(feed.url));
  keys.push_back("refresh: " + print_feed_time(feed.refresh));
  if (feed.timeout.count() != 0) keys.push_back("timeout: " + print_feed_time(feed.timeout));
  if (feed.max_size != FeedSpec().max_size) keys.push_back(fmt::format("max_size: {}", feed.max_size));
}

AddressList read_written_list(const Node& addresses, const std::filesystem::path& rule_file) {
  ListBuilder list(rule_file.native());
  for (const Node& item : addresses.one_or_more()) {
    const auto range = parse_entry(item.text());
    if (!range) item.fail(explain_bad_entry(item.text()));
    list.add(*range, item.position().line);
  }
  AddressList written = std::move(list).finish("rule file");
  if (written.accepted() == 0) written.suspicion.clear();  // nobody downloaded it
  return written;
}

void print_choices(std::vector<std::string>& keys, std::string_view key,
                   const std::vector<std::string>& values) {
  std::string joined;
  for (const std::string& value : values)
    joined.append(joined.empty() ? "" : ", ").append(yaml_scalar(value));
  if (!values.empty()) keys.push_back(fmt::format("{}: [{}]", key, joined));
}

}  // namespace

std::span<const Member> set_declarations(const Node& sets) {
  if (sets.kind() != Node::Kind::Map)
    sets.fail("`sets` maps names to lists, as in `sets: {bad: {file: drop.txt}}`");
  const std::span<const Member> members = sets.members();
  if (members.size() > sets::kMaxSets)
    members[sets::kMaxSets].key.fail(fmt::format("a file may have at most {} sets", sets::kMaxSets));
  return members;
}

DeclaredSet read_set(const Member& declaration, Config& config) {
  DeclaredSet set{.name = std::string(parse_name(declaration.key, "set")),
                  .position = declaration.key.position()};
  if (declaration.value.kind() != Node::Kind::Map) {
    declaration.key.fail(
        "write a set as {file: drop.txt}, as {addresses: [192.0.2.1]}, or as {} to fill it at run time");
  }
  const Section section(declaration.value, "a set",
                        {"file", "addresses", "url", "refresh", "timeout", "max_size", "format", "column",
                         "where", "pattern", "ipset", "force"});
  set.feed = read_feed(section);
  set.options = read_list_options(section, declaration.value);
  const Node* const file = section.find("file");
  const Node* const addresses = section.find("addresses");
  if (file != nullptr && addresses != nullptr)
    addresses->fail("a set takes `file` or `addresses`, not both; a rule can name two sets");

  AddressList list;
  if (addresses != nullptr) {
    set.written_out = true;
    list = read_written_list(*addresses, config.file);
  } else if (file != nullptr) {
    if (file->text().empty() || file->text().find('\0') != std::string_view::npos)
      file->fail("this is not a file's name");
    set.file = std::filesystem::absolute(config.file.parent_path() / file->text());
    try {
      list = read_list_file(set.file, set.name, set.options);
    } catch (const InputError& error) {
      file->fail(error.what());
    }
  }
  if (!list.suspicion.empty() && !set.options.force) {
    (file != nullptr ? *file : declaration.key)
        .fail(list.suspicion + "; to take it all the same, give the set `force: true`");
  }
  if (!list.suspicion.empty()) list.notes.push_back(list.suspicion);
  for (const std::string& note : list.notes) config.warnings.push_back(config.warning(set.position, note));
  for (const std::string& overlap : host_overlaps(config.host, set.name, *list.set, &list))
    config.warnings.push_back(config.warning(set.position, overlap));
  set.list = std::make_shared<AddressList>(std::move(list));
  return set;
}

std::vector<std::string> offline_feed_notes(const Config& config) {
  std::vector<std::string> notes;
  for (const DeclaredSet& set : declared_sets(config)) {
    if (set.feed.url.empty()) continue;
    notes.push_back(
        fmt::format("{}: note: the set {} is empty here, since only the daemon downloads its `url`",
                    printable(config.file.native()), quote_for_message(set.name)));
  }
  return notes;
}

std::string print_set(const DeclaredSet& set) {
  std::vector<std::string> keys;
  if (!set.file.empty()) keys.push_back("file: " + yaml_scalar(set.file.native()));
  print_feed(keys, set.feed);
  if (set.written_out) {
    std::vector<std::string> ranges;
    set.list->set->contents().view().for_each(
        [&](const sets::AnyRange& range) { ranges.push_back(sets::print_range(range)); });
    print_choices(keys, "addresses", ranges);
  }
  if (set.options.format != ListFormat::Auto)
    keys.push_back(fmt::format("format: {}", kListFormatNames[static_cast<unsigned>(set.options.format)]));
  print_choices(keys, "column", set.options.columns);
  std::vector<std::string> filters;
  for (const RowFilter& filter : set.options.where)
    print_choices(filters, yaml_scalar(filter.column), filter.values);
  if (!filters.empty()) keys.push_back(fmt::format("where: {{{}}}", fmt::join(filters, ", ")));
  if (!set.options.pattern.empty()) keys.push_back("pattern: " + yaml_scalar(set.options.pattern));
  print_choices(keys, "ipset", set.options.ipsets);
  if (set.options.force) keys.emplace_back("force: true");
  std::string out = yaml_scalar(set.name) + ": {";
  for (const std::string& key : keys) out.append(&key == keys.data() ? "" : ", ").append(key);
  return out + '}';
}

}  // namespace weir
