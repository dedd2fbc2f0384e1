// set: the address sets.
#include <fmt/core.h>

#include <algorithm>
#include <thread>

#include "weir/base/text.h"
#include "weir/cli/daemon.h"
#include "weir/cli/terminal.h"
#include "weir/input/unicode.h"
#include "weir/modules/sets/lists/list_entry.h"
#include "weir/modules/sets/lists/list_lines.h"
#include "weir/telemetry/report.h"

namespace weirctl {
namespace {

using Words = std::span<const std::string>;

std::string one_a_line(std::string text) {
  std::replace_if(
      text.begin(), text.end(), [](char c) { return c == ',' || c == '\r'; }, '\n');
  return text;
}

// The daemon checks them too, but cannot name their lines.
std::string addresses_on_stdin() {
  const std::string text = weir::to_utf8(read_input("-", weir::kMaxListBytes));
  weir::ListBuilder errors("<stdin>");
  weir::ListLines lines(text, errors);
  std::string addresses;
  for (std::string_view line; lines.next(line);) {
    for (line = line.substr(0, line.find('#')); !line.empty();) {
      const std::string_view cell = line.substr(0, line.find(','));
      line.remove_prefix(std::min(cell.size() + 1, line.size()));
      if (weir::trim_blanks(cell).empty()) continue;
      if (!weir::parse_entry(cell))
        throw PlacedError(
            fmt::format("<stdin>:{}: {}", lines.number(), weir::explain_bad_entry(weir::trim_blanks(cell))));
      addresses.append(cell).append("\n");
    }
  }
  return addresses;
}

std::string addresses_in(Words words) {
  std::string lines;
  for (const std::string& word : words) {
    if (word.empty()) throw weir::InputError("an address is empty");
    lines += (word == "-" ? addresses_on_stdin() : word) + '\n';
  }
  return one_a_line(std::move(lines));
}

const char* flag_text(const Arguments& arguments, std::string_view option) {
  return arguments.has(option) ? "1" : "0";
}

// Its entry in `set list`; empty if there is no such set.
weir::Report report_on_set(weir::client::Client& client, const std::string& name) {
  const auto all = weir::Report::from_json(client.command("sets", {{"format", "json"}}).output);
  for (const weir::Report* set : all.items("sets")) {
    if (set->text("name") == name) return *set;
  }
  return {};
}

// False if the set has no `url`. The daemon downloads in the background, so this asks until it is done.
bool download_list(const Arguments& arguments, const std::string& name) {
  weir::client::Client client = connect_to_read(arguments);
  const weir::Report before = report_on_set(client, name);
  if (!before.has("feed/url")) return false;
  client.command("set", {{"op", "download"}, {"name", name}, {"force", flag_text(arguments, "force")}});
  weir::Report after = report_on_set(client, name);
  for (; after.number("feed/downloading") != 0; after = report_on_set(client, name))
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  if (!after.has("feed/url")) throw weir::Error("a reload has taken the set's `url` away");
  if (after.has("feed/error")) throw weir::Error("the old list stays: " + after.text("feed/error"));
  const auto status = weir::Report::from_json(client.command("status", {{"format", "json"}}).output);
  if (status.number("state/durable") != 0 && !arguments.has("no-sync")) client.wait_until_saved();
  print(arguments.has("json")
            ? after.json()
            : fmt::format("{}: {} accepted, {} rejected; it had {}\n", weir::yaml_scalar(name),
                          after.text("entries"), after.text("rejected"), before.text("entries")));
  return true;
}

void load_list(const Arguments& arguments, Words words) {
  const bool has_file = words.size() == 2;
  const auto is_given = [&](std::string_view option) { return arguments.has(option); };
  constexpr std::string_view kReadingOptions[] = {"dry-run", "format", "column", "where", "pattern", "ipset"};
  if (!has_file && std::ranges::none_of(kReadingOptions, is_given) && download_list(arguments, words[0]))
    return;
  const std::string text = has_file ? read_input(words[1], weir::kMaxListBytes) : "";
  const std::string source = !has_file         ? ""
                             : words[1] == "-" ? "<stdin>"
                                               : std::filesystem::absolute(words[1]).native();
  print_answer(connect_to_change(arguments).command("set", {{"op", "load"},
                                                            {"name", words[0]},
                                                            {"format", format_wanted(arguments)},
                                                            {"source", source},
                                                            {"text", text},
                                                            {"column", one_a_line(arguments.text("column"))},
                                                            {"list_format", arguments.text("format")},
                                                            {"where", one_a_line(arguments.text("where"))},
                                                            {"pattern", arguments.text("pattern")},
                                                            {"ipset", one_a_line(arguments.text("ipset"))},
                                                            {"force", flag_text(arguments, "force")},
                                                            {"dry_run", flag_text(arguments, "dry-run")}}));
  if (arguments.has("dry-run")) remark("dry run: nothing was changed");
}

void add_or_delete(const Arguments& arguments, Words words) {
  const bool adds = arguments.words[0] == "add";
  const std::string addresses = addresses_in(words.subspan(1));
  const std::string ttl_ms = std::to_string(arguments.duration("ttl").count());
  weir::client::Client::Arguments sent = {
      {"op", arguments.words[0]},
      {"name", words[0]},
      {"addresses", addresses},
      {"ttl_ms", ttl_ms},
      {adds ? "force" : "if_exists", flag_text(arguments, adds ? "force" : "if-exists")}};
  if (arguments.has("replace")) sent.emplace_back("replace", "1");
  print_answer(connect_to_change(arguments).command("set", sent));
}

void reset_changes(const Arguments& arguments, Words words) {
  const std::string addresses = addresses_in(words.subspan(1));
  // To the daemon none means all, which an empty pipe did not ask for.
  if (words.size() > 1 && addresses.find_first_not_of(" \t\n") == std::string::npos)
    throw weir::InputError("no address was given");
  print_answer(connect_to_change(arguments).command("set", {{"op", "reset"},
                                                            {"name", words[0]},
                                                            {"addresses", addresses},
                                                            {"exact", arguments.has("exact") ? "1" : "0"}}));
}

void find_address(const Arguments& arguments, Words words) {
  print_answer(connect_to_read(arguments).command(
      "sets", {{"format", format_wanted(arguments)}, {"addresses", addresses_in(words)}}));
}

void list_sets(const Arguments& arguments, Words words) {
  print_answer(connect_to_read(arguments).command(
      "sets", {{"format", format_wanted(arguments)}, {"name", words.empty() ? "" : words[0]}}));
}

struct SetOperation {
  std::string_view name;
  std::string_view usage;
  size_t least_words;
  size_t most_words;
  std::vector<std::string_view> options;
  void (*run)(const Arguments&, Words);
};

int use_set(const Arguments& arguments) {
  const SetOperation operations[] = {
      {"load",
       "NAME [FILE]",
       1,
       2,
       {"force", "dry-run", "format", "column", "where", "pattern", "ipset", "json"},
       load_list},
      {"add", "NAME ADDRESS...", 2, SIZE_MAX, {"ttl", "replace", "force"}, add_or_delete},
      {"del", "NAME ADDRESS...", 2, SIZE_MAX, {"ttl", "replace", "if-exists"}, add_or_delete},
      {"reset", "NAME [ADDRESS...]", 1, SIZE_MAX, {"exact"}, reset_changes},
      {"find", "ADDRESS", 1, 1, {"json"}, find_address},
      {"list", "[NAME]", 0, 1, {"json"}, list_sets}};
  const Words words = Words(arguments.words).subspan(1);
  std::vector<std::string_view> names;
  for (const SetOperation& operation : operations) {
    names.push_back(operation.name);
    if (operation.name != arguments.words[0]) continue;
    if (words.size() < operation.least_words || words.size() > operation.most_words)
      throw weir::InputError(fmt::format("usage: weirctl set {} {}", operation.name, operation.usage));
    for (const Option& option : arguments.command->options) {
      if (arguments.has(option.name) &&
          std::count(operation.options.begin(), operation.options.end(), option.name) == 0)
        throw weir::InputError(fmt::format("set {} takes no --{}", operation.name, option.name));
    }
    operation.run(arguments, words);
    return 0;
  }
  throw weir::InputError("set has no operation " + weir::quote_for_message(arguments.words[0]) +
                         weir::suggest(arguments.words[0], names));
}

}  // namespace

std::vector<Command> set_commands() {
  return {
      {.name = "set",
       .usage = "load|add|del|reset|find|list ...",
       .help =
           "Load, change or search the address sets.\n\n"
           "  set load NAME [FILE]          replace its list; without FILE, read its own file or URL again\n"
           "  set add NAME ADDRESS...       an ADDRESS may also be a prefix or a range\n"
           "  set del NAME ADDRESS...       lift a ban, or let listed addresses through\n"
           "  set reset NAME [ADDRESS...]   forget what add and del did\n"
           "  set find ADDRESS              show the sets, files and lines that hold it\n"
           "  set list [NAME]               show the sets, or the addresses of one\n\n"
           "A FILE or an ADDRESS of - stands for stdin.",
       .least_words = 1,
       .most_words = SIZE_MAX,
       .options = {{"ttl", "DURATION", "undo an add or a del after this long"},
                   {"replace", "", "let --ttl also shorten an earlier add or del of these addresses"},
                   {"exact", "", "let reset forget only the change of just this address or prefix"},
                   {"force", "", "take a list or a /0 that looks like a mistake"},
                   {"dry-run", "", "read and report a list, and change nothing"},
                   {"format", "NAME", "read the list as plain, csv, json, ipset, nft or rir"},
                   {"column", "NAME[,NAME]",
                    "the column or key of the addresses, and of their lengths or ends"},
                   {"where", "NAME=VALUE[,...]", "take only the rows with these values, as in country=XA,XB"},
                   {"pattern", "REGEX", "take what this regular expression's group matches in each line"},
                   {"ipset", "NAME[,NAME]", "the sets to take from a dump of ipset or nft"},
                   {"if-exists", "", "for del, an address that the set lacks is no error"},
                   kJsonOption},
       .run = use_set}};
}

}  // namespace weirctl
