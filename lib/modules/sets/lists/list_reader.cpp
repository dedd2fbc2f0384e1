#include "weir/modules/sets/lists/list_reader.h"

#include <fmt/core.h>

#include "weir/base/text.h"
#include "weir/input/input_file.h"
#include "weir/input/unicode.h"
#include "weir/modules/sets/lists/formats.h"
#include "weir/modules/sets/lists/list_entry.h"

namespace weir {
namespace {

bool is_web_page(std::string_view text, ListBuilder& list) {
  constexpr size_t kHead = 1024;
  ListLines lines(text.substr(0, kHead), list);
  for (std::string_view line; lines.next(line);) {
    line = trim_blanks(line);
    if (is_list_remark(line)) continue;
    if (line.starts_with('<') || line.starts_with("\"<") || line.starts_with("HTTP/")) return true;
    if (line[0] >= '0' && line[0] <= '9' && resembles_address(line.substr(0, 7))) return false;
  }
  return false;
}

// Auto if none of the first lines has a signature, which leaves a plain list or a table.
ListFormat format_by_signature(std::string_view text, ListBuilder& list) {
  constexpr unsigned kMostTitles = 10;
  ListLines lines(text, list);
  for (unsigned titles = 0; titles <= kMostTitles;) {
    // A JSON document may be longer than a line may, so it is not read as one.
    std::string_view rest = lines.rest();
    rest.remove_prefix(std::min(rest.find_first_not_of(" \t"), rest.size()));
    if (starts_json(rest)) return starts_nft_json(rest) ? ListFormat::Nft : ListFormat::Json;
    std::string_view line;
    if (!lines.next(line)) break;
    if (is_list_remark(line)) continue;
    if (is_ipset_line(line)) return ListFormat::Ipset;
    if (is_nft_line(line)) return ListFormat::Nft;
    if (is_rir_line(line)) return ListFormat::Rir;
    if (parse_entry(before_comment(line))) break;
    ++titles;
  }
  return ListFormat::Auto;
}

ListFormat choose_format(const ListInput& input, ListBuilder& list) {
  const ListOptions& options = input.options;
  if (options.format != ListFormat::Auto) return options.format;
  if (const ListFormat format = format_by_signature(input.text, list); format != ListFormat::Auto)
    return format;
  const bool names_columns = !options.columns.empty() || !options.where.empty();
  return names_columns || is_table(input.text, list) ? ListFormat::Csv : ListFormat::Plain;
}

bool spells_start_of(std::string_view line, const sets::AnyRange& range) {
  while (!line.empty()) {
    const std::string_view word =
        line.substr(0, line.find_first_of(range.ipv6 ? " \t,;|\"/-" : " \t,;|\"/-:"));
    if (const auto address = parse_entry(word); address && address->first == range.first) return true;
    line.remove_prefix(std::min(word.size() + 1, line.size()));
  }
  return false;
}

// A download that stops in mid-line leaves a last line that is broken, or a /24 that has become a /2.
void judge_last_line(std::string_view text, ListBuilder& list) {
  constexpr std::string_view kCutOff = "the file ends in the middle of this line, so it is cut off";
  if (text.empty() || text.back() == '\n' || text.back() == '\r') return;
  const std::string_view last = text.substr(text.find_last_of("\r\n") + 1);
  if (is_list_remark(last)) return;
  const auto breaks =
      std::count(text.begin(), text.end(), text.find('\n') != std::string_view::npos ? '\n' : '\r');
  const auto line = static_cast<uint32_t>(breaks + 1);
  const auto range = list.last_entry_of(line);
  const bool is_vast = range && !range->is_everything() &&
                       (range->last - range->first) >> (range->bits() - (range->ipv6 ? 13 : 4)) != 0;
  const bool lost_a_digit = is_vast && !spells_start_of(last, *range);
  if (lost_a_digit ||
      (list.last_rejected_line() == line && list.entries() != 0 &&
       last.find_first_of("0123456789") != std::string_view::npos && !last.starts_with("Total")))
    list.suspect(line, kCutOff);
}

struct FormatReader {
  void (*read)(const ListInput&, ListBuilder&);
  bool has_fields;  // for `where`
  bool by_lines;
};
// In the order of ListFormat. In place of Auto, which is never chosen, stands the reader by pattern.
constexpr FormatReader kFormatReaders[] = {{read_by_pattern, false, true}, {read_plain_list, false, true},
                                           {read_csv_list, true, true},    {read_json_list, true, false},
                                           {read_ipset_list, false, true}, {read_nft_list, false, false},
                                           {read_rir_list, true, true}};
static_assert(std::size(kFormatReaders) == std::size(kListFormatNames));

}  // namespace

ListFormat parse_list_format(std::string_view name) {
  for (size_t i = 0; i < std::size(kListFormatNames); ++i) {
    if (equals_ignoring_case(name, kListFormatNames[i])) return static_cast<ListFormat>(i);
  }
  throw InputError("there is no list format " + quote_for_message(name) + suggest(name, kListFormatNames));
}

void require_valid(const ListOptions& options) {
  if (options.where.size() > kMaxRowFilters)
    throw InputError(fmt::format("`where` takes at most {} columns", kMaxRowFilters));
  if (options.format == ListFormat::Plain && !options.columns.empty())
    throw InputError("a plain list has no columns; leave out `column`, or write `format: csv`");
  if (options.pattern.empty()) return;
  if (options.format > ListFormat::Plain || !options.columns.empty() || !options.where.empty())
    throw InputError("`pattern` reads lines by itself, so it takes no `format`, `column` or `where`");
  require_valid_pattern(options.pattern);
}

AddressList read_list(std::string_view bytes, std::string source, std::string_view set_name,
                      const ListOptions& options) {
  require_valid(options);
  ListBuilder list(std::move(source));
  if (bytes.size() > kMaxListBytes)
    list.refuse(0, fmt::format("the file is larger than the limit of {} MiB", kMaxListBytes >> 20));
  // Addresses are ASCII, so other files are read in place, whatever their labels are written in.
  const bool marked = has_byte_order_mark(bytes);
  const std::string decoded = marked ? to_utf8(bytes) : std::string();
  const ListInput input{marked ? decoded : bytes, set_name, options};
  if (const size_t zero = input.text.find('\0'); zero != std::string_view::npos) {
    list.refuse(1 + std::ranges::count(input.text.substr(0, zero), '\n'),
                "found a zero byte, which no text has; unpack a zip or other archive (gzip is read as it "
                "is), save a workbook as CSV, and save UTF-16 as UTF-8");
  }
  if (is_web_page(input.text, list)) {
    list.suspect(0, "this is a web page, most likely an error page, and not a list");
    if (options.pattern.empty()) list.refuse_as_unreadable();
  }

  const auto format =
      static_cast<size_t>(options.pattern.empty() ? choose_format(input, list) : ListFormat::Auto);
  const FormatReader& reader = kFormatReaders[format];
  if (!options.where.empty() && !reader.has_fields)
    list.refuse(
        0, fmt::format("`where` is for csv, json and rir, and this list is {}", kListFormatNames[format]));
  reader.read(input, list);
  if (list.faults() != 0 && list.faults() == list.rows()) list.refuse_as_unreadable();
  if (reader.by_lines) judge_last_line(input.text, list);
  return std::move(list).finish(options.pattern.empty() ? kListFormatNames[format] : "pattern");
}

AddressList read_list_file(const std::filesystem::path& file, std::string_view set_name,
                           const ListOptions& options) {
  std::string bytes;
  try {
    std::error_code ignored;
    if (std::filesystem::is_other(file, ignored)) throw InputError("a set's file must be a regular file");
    bytes = read_whole_file(file, kMaxListBytes);
  } catch (const InputError& error) {
    throw error.in_file(file.native());
  }
  return read_list(bytes, file.native(), set_name, options);
}

std::string objection_to(const AddressList& next, size_t entries_before) {
  if (!next.suspicion.empty() || 2 * next.accepted() >= entries_before) return next.suspicion;
  return fmt::format("{}: the list would shrink by more than half, from {} entries to {}", next.place(0),
                     entries_before, next.accepted());
}

std::vector<std::string> host_overlaps(const HostSpec& host, std::string_view set_name,
                                       const sets::AddressSet& addresses, const AddressList* list) {
  constexpr size_t kMostShown = 10;
  std::vector<std::string> lines;
  for (const Bytes& match : host.matches) {
    Term term;
    for (TermReader reader(match); lines.size() < kMostShown && reader.next(term);) {
      if (field_info(term.field).syntax != Syntax::IpAddress || term.negated) continue;
      const sets::AnyRange named{term.first, term.highest(), term.ipv6};
      std::optional<sets::AnyRange> shared;
      addresses.within(sets::Addresses::of({&named, 1})).view().for_each([&](const sets::AnyRange& range) {
        if (!shared) shared = range;
      });
      if (!shared) continue;
      const std::vector<ListLine> origin = list != nullptr ? list->find(*shared, 1) : std::vector<ListLine>();
      std::string line = fmt::format(
          "the set {} holds {}{}, which overlaps {} {} in `host`; packets that `host` takes still pass",
          quote_for_message(set_name), sets::print_range(origin.empty() ? *shared : origin[0].range),
          origin.empty() ? "" : " (" + list->place(origin[0].line) + ")", field_info(term.field).name,
          sets::print_range(named));
      if (std::find(lines.begin(), lines.end(), line) == lines.end()) lines.push_back(std::move(line));
    }
  }
  return lines;
}

}  // namespace weir
