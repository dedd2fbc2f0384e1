#include "weir/modules/sets/set_command.h"

#include <fmt/core.h>

#include "weir/base/duration.h"
#include "weir/base/text.h"
#include "weir/modules/sets/lists/list_entry.h"
#include "weir/modules/sets/lists/list_reader.h"
#include "weir/modules/sets/set_report.h"

namespace weir::control {
namespace {

std::vector<std::string_view> lines_of(std::string_view text) {
  std::vector<std::string_view> lines;
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    if (!trim_blanks(line).empty()) lines.push_back(trim_blanks(line));
  }
  return lines;
}

std::vector<sets::AnyRange> ranges_in(const Command& command) {
  std::vector<sets::AnyRange> ranges;
  for (const std::string_view line : lines_of(command.text("addresses"))) {
    const std::optional<sets::AnyRange> range = parse_entry(line);
    if (!range) throw InputError(explain_bad_entry(line));
    if (ranges.size() == kMaxSetEdits)
      throw InputError(fmt::format("one command takes at most {} addresses", kMaxSetEdits));
    ranges.push_back(*range);
  }
  return ranges;
}

// Each line is COLUMN=VALUE, or another value of the column before.
std::vector<RowFilter> filters_in(const Command& command) {
  std::vector<RowFilter> filters;
  size_t at = 0;
  for (const std::string_view line : lines_of(command.text("where"))) {
    const size_t equals = line.find('=');
    if (equals == 0 || (equals == std::string_view::npos && filters.empty()))
      throw InputError(fmt::format("--where takes COLUMN=VALUE, and not {}", quote_for_message(line)));
    if (equals != std::string_view::npos) {
      at = std::ranges::find(filters, line.substr(0, equals), &RowFilter::column) - filters.begin();
      if (at == filters.size()) filters.push_back({std::string(line.substr(0, equals))});
    }
    filters[at].values.emplace_back(line.substr(equals + 1));
  }
  return filters;
}

// The command's options replace the set's. A pattern excludes a format, columns and filters, and they it.
ListOptions options_in(const Command& command, ListOptions options) {
  const std::string_view format = command.text("list_format");
  const std::vector<std::string_view> columns = lines_of(command.text("column"));
  const std::vector<std::string_view> ipsets = lines_of(command.text("ipset"));
  std::vector<RowFilter> filters = filters_in(command);
  if (!format.empty() || !columns.empty() || !filters.empty()) options.pattern.clear();
  if (!command.text("pattern").empty()) options = {.pattern = std::string(command.text("pattern"))};
  if (!format.empty()) options.format = parse_list_format(format);
  if (!columns.empty()) options.columns.assign(columns.begin(), columns.end());
  if (!ipsets.empty()) options.ipsets.assign(ipsets.begin(), ipsets.end());
  if (!filters.empty()) options.where = std::move(filters);
  return options;
}

AddressList list_in(const Command& command, const DeclaredSet& set) {
  const ListOptions options = options_in(command, set.options);
  if (const std::string_view source = command.text("source"); !source.empty())
    return read_list(command.text("text"), std::string(source), set.name, options);
  if (!set.feed.url.empty()) {
    throw InputError(
        fmt::format("the set {} downloads its list, for which `load` takes only --force and "
                    "--json; to try other options, name a file",
                    quote_for_message(set.name)));
  }
  if (set.file.empty()) {
    throw InputError(fmt::format("the set {} has no `file` to read again; name a file, or - for stdin",
                                 quote_for_message(set.name)));
  }
  return read_list_file(set.file, set.name, options);
}

void load_set(SetStore& store, const HostSpec& host, const Command& command, Reply& reply) {
  const LiveSet& set = store.find(command.text("name"));
  const std::string& name = set.declared.name;
  AddressList list = list_in(command, set.declared);
  const std::string objection = set.objection_to(list);
  if (!objection.empty() && !command.flag("force") && !set.declared.options.force)
    throw InputError(objection + "; the old list stays. To load it all the same, use --force");

  for (const std::string& note : list.notes) reply.note(note);
  if (!objection.empty()) reply.note(objection);
  for (const std::string& overlap : host_overlaps(host, name, *list.set, &list)) reply.note(overlap);
  const bool dry_run = command.flag("dry_run");
  reply.output(command.wants_json()
                   ? json_line([&](JsonWriter& json) {
                       json.field("set", name);
                       json.field("dry_run", dry_run);
                       json.field("format", list.format);
                       json.field("accepted", list.accepted());
                       json.field("duplicate", list.duplicates);
                       json.field("rejected", list.rejected);
                       json.field("before", set.list().accepted());
                     })
                   : fmt::format("{}: {} accepted, {} duplicate, {} rejected; it had {}\n", yaml_scalar(name),
                                 list.accepted(), list.duplicates, list.rejected, set.list().accepted()));
  if (!dry_run) store.load(name, std::move(list));
}

// It only starts the download. `sets` tells when that has ended, and how.
void download_set(SetStore& store, const Command& command) {
  const LiveSet& set = store.find(command.text("name"));
  if (!set.feed)
    throw InputError(fmt::format("the set {} has no `url`", quote_for_message(set.declared.name)));
  const bool force = command.flag("force");
  set.feed->asked_for = true;
  set.feed->forced = set.feed->forced || force;
}

void require_less_than_everything(const LiveSet& set, sets::AddressView addresses) {
  const sets::AddressSet& list = *set.list().set;
  for (const bool ipv6 : {false, true}) {
    if (!set.edits->fills_family(list, addresses, ipv6) || set.edits->fills_family(list, {}, ipv6)) continue;
    throw InputError(fmt::format(
        "the set would hold every IPv{} address; to add that all the same, use --force", ipv6 ? 6 : 4));
  }
}

void require_held(const LiveSet& set, std::span<const sets::AnyRange> ranges) {
  for (const sets::AnyRange& range : ranges) {
    if (!set.edits->over(*set.list().set, sets::Addresses::of({&range, 1})).view().empty()) continue;
    throw InputError(fmt::format("the set {} does not hold {}; nothing was changed",
                                 quote_for_message(set.declared.name), sets::print_range(range)));
  }
}

void edit_set(SetStore& store, const HostSpec& host, const Command& command, Reply& reply) {
  const LiveSet& set = store.find(command.text("name"));
  const std::string& name = set.declared.name;
  const std::vector<sets::AnyRange> ranges = ranges_in(command);
  if (ranges.empty()) throw InputError("no address was given");
  const sets::Addresses addresses = sets::Addresses::of(ranges);
  const std::chrono::milliseconds ttl(command.number("ttl_ms", kLongestDuration.count()));
  const Deadline expires = ttl.count() == 0 ? Deadline() : std::chrono::steady_clock::now() + ttl;
  const bool replace = command.flag("replace");
  if (replace && ttl.count() == 0) throw InputError("--replace sets a new end, and so needs --ttl");
  if (command.text("op") == "del") {
    if (!command.flag("if_exists") && !replace) require_held(set, ranges);
    return store.remove(name, addresses, expires, replace);
  }
  if (!command.flag("force") && !set.declared.options.force) require_less_than_everything(set, addresses);
  for (const std::string& overlap : host_overlaps(host, name, sets::AddressSet(addresses), nullptr))
    reply.note(overlap);
  store.add(name, addresses, expires, replace);
}

void reset_set(SetStore& store, const HostSpec& /*host*/, const Command& command, Reply& reply) {
  std::vector<sets::AnyRange> ranges = ranges_in(command);
  if (ranges.empty()) ranges = {{0, low_bits(32), false}, {0, low_bits(128), true}};
  if (store.reset(command.text("name"), sets::Addresses::of(ranges), command.flag("exact")) == 0)
    reply.note("nothing was forgotten: no `add` or `del` lies wholly within those addresses");
}

void show_sets(const SetStore& store, const Command& command, Reply& reply) {
  const bool json = command.wants_json();
  const std::string_view name = command.text("name");
  const std::span<const LiveSet> chosen =
      name.empty() ? std::span(store.all()) : std::span(&store.find(name), 1);
  if (const std::vector<sets::AnyRange> ranges = ranges_in(command); !ranges.empty()) {
    if (ranges.size() > 1) throw InputError("find takes one address, prefix or range");
    reply.output(report_holders(chosen, ranges[0], json));
  } else if (name.empty()) {
    reply.output(report_sets(chosen, json));
  } else {
    report_contents(chosen[0], json, reply);
  }
}

// Such as "set add banned 192.0.2.1, 192.0.2.2 for 1h".
std::string describe_set_change(const Command& command) {
  constexpr size_t kMostNamed = 3;
  constexpr size_t kLongestAddress = 255;
  std::string text = describe_command(command, {"name", "source"});
  const std::vector<std::string_view> addresses = lines_of(command.text("addresses"));
  for (size_t i = 0; i < std::min(addresses.size(), kMostNamed); ++i)
    text.append(i == 0 ? " " : ", ").append(addresses[i].substr(0, kLongestAddress));
  if (addresses.size() > kMostNamed) text += fmt::format(" and {} more", addresses.size() - kMostNamed);
  if (const uint64_t ttl = command.number("ttl_ms", kLongestDuration.count()); ttl != 0)
    text += " for " + print_duration(std::chrono::milliseconds(ttl));
  if (command.flag("replace")) text += ", in place of any other end";
  return text;
}

}  // namespace

std::vector<CommandSpec> set_commands(SetStore& store, DaemonContext& daemon) {
  const auto change = [&](std::string_view op,
                          void (*make)(SetStore&, const HostSpec&, const Command&, Reply&),
                          std::vector<std::string_view> arguments) {
    const auto run = [&store, &daemon, make](const Call& call) {
      make(store, daemon.settings().host, call.command, call.reply);
    };
    return CommandSpec{.name = "set",
                       .op = op,
                       .arguments = std::move(arguments),
                       .run = run,
                       .commits = true,
                       .saved = true,
                       .log = describe_set_change};
  };
  return {
      change("load", load_set,
             {"name", "format", "source", "text", "list_format", "column", "where", "pattern", "ipset",
              "force", "dry_run"}),
      change("add", edit_set, {"name", "addresses", "ttl_ms", "replace", "force"}),
      change("del", edit_set, {"name", "addresses", "ttl_ms", "replace", "if_exists"}),
      change("reset", reset_set, {"name", "addresses", "exact"}),
      {.name = "set",
       .op = "download",
       .arguments = {"name", "force"},
       .run = [&store](const Call& call) { download_set(store, call.command); },
       .log = describe_set_change},
      {.name = "sets",
       .arguments = {"format", "name", "addresses"},
       .run = [&store](const Call& call) { show_sets(store, call.command, call.reply); }},
  };
}

}  // namespace weir::control
