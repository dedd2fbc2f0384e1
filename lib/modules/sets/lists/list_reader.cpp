#include "weir/modules/sets/lists/list_reader.h"

#include <fmt/core.h>

#include "weir/base/text.h"
#include "weir/config/encoding.h"
#include "weir/config/input_file.h"
#include "weir/modules/sets/lists/list_entry.h"
#include "weir/modules/sets/lists/list_lines.h"

namespace weir {
namespace {

using namespace std::string_view_literals;

bool is_all_ascii(std::string_view bytes) {
  constexpr uint64_t kOnes = 0x0101010101010101;
  uint64_t odd = 0;  // a byte's top bit is set if it is zero or above 127
  size_t at = 0;
  for (; at + 8 <= bytes.size(); at += 8) {
    const auto word = load_unaligned<uint64_t>(bytes.data() + at);
    odd |= word | (word - kOnes);
  }
  for (; at < bytes.size(); ++at)
    odd |= static_cast<uint8_t>(bytes[at]) | (static_cast<uint8_t>(bytes[at]) - 1U);
  return (odd & 0x80 * kOnes) == 0 && !bytes.ends_with('\x1a');
}

// What word processors and web pages put in place of plain characters.
std::string with_plain_punctuation(std::string_view text) {
  constexpr std::pair<std::string_view, std::string_view> kPlain[] = {
      {kUnreadableMark, ""}, {"\u200b", ""},   {"\u200e", ""},  {"\u200f", ""},  {"\u2060", ""},
      {"\u00ad", ""},        {"\u00a0", " "},  {"\u202f", " "}, {"\u2009", " "}, {"\u3000", " "},
      {"\u2010", "-"},       {"\u2011", "-"},  {"\u2013", "-"}, {"\u2014", "-"}, {"\u2212", "-"},
      {"\u201c", "\""},      {"\u201d", "\""}, {"\u2018", "'"}, {"\u2019", "'"}};
  std::string out;
  out.reserve(text.size());
  while (!text.empty()) {
    const auto* const plain = static_cast<uint8_t>(text[0]) < 0xc2
                                  ? std::end(kPlain)
                                  : std::find_if(std::begin(kPlain), std::end(kPlain), [&](const auto& pair) {
                                      return text.starts_with(pair.first);
                                    });
    if (plain == std::end(kPlain)) {
      out += text[0];
      text.remove_prefix(1);
    } else {
      out += plain->second;
      text.remove_prefix(plain->first.size());
    }
  }
  return out;
}

std::string decode_list(std::string_view bytes, const ListBuilder& list) {
  constexpr std::pair<std::string_view, std::string_view> kUnreadable[] = {
      {"PK\x03\x04", "a zip archive or a workbook; unpack it, or save it as CSV"},
      {"\xd0\xcf\x11\xe0", "a workbook; save it as CSV"},
      {"\xfd"
       "7zXZ",
       "packed with xz; unpack it, or use gzip"},
      {"BZh", "packed with bzip2; unpack it, or use gzip"},
      {"\x28\xb5\x2f\xfd", "packed with zstd; unpack it, or use gzip"},
      {"\x1f\x8b", "still packed with gzip; unpack it"},
      {"\xff\xfe\0\0"sv, "UTF-32; save it as UTF-8"},
      {"\0\0\xfe\xff"sv, "UTF-32; save it as UTF-8"}};
  for (const auto& [magic, what] : kUnreadable) {
    if (bytes.starts_with(magic)) list.refuse(0, fmt::format("the file is {}", what));
  }
  try {
    return with_plain_punctuation(to_utf8(bytes));
  } catch (const InputError& error) {
    list.refuse(error.position().line, error.what());
  }
}

bool is_web_page(std::string_view text) {
  constexpr size_t kHead = 1024;
  ListBuilder unused("");
  ListLines lines(text.substr(0, kHead), unused);
  for (std::string_view line; lines.next(line);) {
    line = trim_blanks(line);
    if (is_list_remark(line)) continue;
    if (line.starts_with('<') || line.starts_with("\"<") || line.starts_with("HTTP/")) return true;
    if (line[0] >= '0' && line[0] <= '9' && resembles_address(line.substr(0, 7))) return false;
  }
  return false;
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

}  // namespace

AddressList read_list(std::string_view bytes, std::string source, std::string_view set_name,
                      const ListOptions& options) {
  ListBuilder list(std::move(source));
  if (bytes.size() > kMaxListBytes)
    list.refuse(0, fmt::format("the file is larger than the limit of {} MiB", kMaxListBytes >> 20));
  const bool ascii = is_all_ascii(bytes) && !bytes.starts_with("BZh");
  const std::string decoded = ascii ? std::string() : decode_list(bytes, list);
  const std::string_view text = ascii ? bytes : decoded;

  if (is_web_page(text)) {
    list.suspect(0, "this is a web page, most likely an error page, and not a list");
    return std::move(list).finish("html");
  }
  if (read_json_list(text, options, list)) return std::move(list).finish("json");
  const std::string_view format =
      read_ipset_list(text, set_name, options, list) ? "ipset" : read_row_list(text, options, list);
  judge_last_line(text, list);
  return std::move(list).finish(format);
}

AddressList read_list_file(const std::filesystem::path& file, std::string_view set_name,
                           const ListOptions& options) {
  std::string bytes;
  try {
    std::error_code ignored;
    if (std::filesystem::is_other(file, ignored)) throw InputError("a set's file must be a regular file");
    bytes = read_whole_file(file, kMaxListBytes);
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}", file.native(), error.what()));
  }
  return read_list(bytes, file.native(), set_name, options);
}

std::string objection_to(const AddressList& next, size_t entries_before) {
  if (!next.suspicion.empty() || 2 * next.accepted() >= entries_before) return next.suspicion;
  return fmt::format("{}: the list would shrink by more than half, from {} entries to {}", next.source,
                     entries_before, next.accepted());
}

std::vector<std::string> host_overlaps(const HostSpec& host, std::string_view set_name,
                                       const sets::AddressSet& addresses, const AddressList* list) {
  constexpr size_t kMostShown = 10;
  std::vector<std::string> lines;
  for (const Bytes& match : host.matches) {
    Term term;
    for (TermReader reader(match); lines.size() < kMostShown && reader.next(term);) {
      if (field_info(term.field).syntax != Syntax::IpAddress) continue;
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
