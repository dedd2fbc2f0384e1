// The "delegated" files of the address registries: registry|country|type|start|value|date|status.
#include <fmt/core.h>

#include "weir/base/text.h"
#include "weir/modules/sets/lists/csv_rows.h"
#include "weir/modules/sets/lists/formats.h"
#include "weir/modules/sets/lists/list_entry.h"

namespace weir {
namespace {

constexpr std::string_view kRirFields[] = {"registry", "country", "type",   "start",
                                           "value",    "date",    "status", "id"};

// A spreadsheet may have saved it with another separator.
Cells rir_cells(std::string_view line) {
  const size_t separator = line.find_first_of("|,;\t");
  return cells_of(line, separator == std::string_view::npos ? '|' : line[separator]);
}

bool is_rir_record(const Cells& cells) {
  const auto has_type = [&](std::string_view type) { return equals_ignoring_case(cells[2], type); };
  return cells.size() >= 5 && (has_type("ipv4") || has_type("ipv6") || has_type("asn"));
}

// version|registry|serial|records|first date|last date|zone
bool is_rir_header(const Cells& cells) {
  return cells.size() >= 6 && cells[0].starts_with('2') && parse_number(cells[3]);
}

// The value counts the addresses of IPv4, which need not make a prefix. For IPv6 it is a prefix length.
std::optional<sets::AnyRange> rir_block(const Cells& cells) {
  const auto start = parse_single_address(cells[3]);
  const uint64_t value = holds_address(cells[4]) ? 0 : parse_length(cells[4]).value_or(0);
  // The status shows that the value is whole.
  if (!start || value == 0 || cells.size() < 7 || start->ipv6 != equals_ignoring_case(cells[2], "ipv6"))
    return std::nullopt;
  if (start->ipv6) return join_prefix(cells[3], cells[4]);
  if (start->first + value - 1 > UINT32_MAX) return std::nullopt;
  return sets::AnyRange{start->first, start->first + value - 1, false};
}

}  // namespace

bool is_rir_line(std::string_view line) {
  const Cells cells = rir_cells(line);
  return is_rir_record(cells) && cells.size() >= 6 && cells[1].size() <= 2 &&
         (cells[3] == "*" || cells[2] == "asn" || parse_single_address(cells[3]));
}

void read_rir_list(const ListInput& input, ListBuilder& list) {
  const std::vector<RowFilter>& filters = input.options.where;
  std::vector<size_t> filtered;
  for (const RowFilter& filter : filters) {
    const std::string_view name = filter.column == "cc" ? "country" : std::string_view(filter.column);
    filtered.push_back(std::ranges::find(kRirFields, name) - std::begin(kRirFields));
    if (filtered.back() == std::size(kRirFields))
      list.refuse(0, fmt::format("a registry's file has no field {}{}", quote_for_message(name),
                                 suggest(name, kRirFields)));
  }
  ListLines lines(input.text, list);
  for (std::string_view line; lines.next_row(line);) {
    const Cells cells = rir_cells(line);
    if (is_rir_header(cells)) {
      list.promise(list.rows() + *parse_number(cells[3]));
      continue;
    }
    if (!is_rir_record(cells)) {
      lines.reject(line, {}, "expected registry|country|type|start|value|date|status");
      continue;
    }
    if (cells[3] == "*") continue;  // a summary
    const auto block = rir_block(cells);
    bool wanted = !equals_ignoring_case(cells[2], "asn");
    for (size_t i = 0; i < filters.size() && block; ++i)
      wanted &= admits(filters[i], filtered[i] < cells.size() ? std::string_view(cells[filtered[i]]) : "");
    if (!wanted) {
      list.skip();
    } else if (block) {
      list.add(*block, lines.number());
    } else {
      lines.reject(line, cells[3],
                   "expected an address of that type, its count or length, a date and a status");
    }
  }
  if (list.rows() == 0 && list.rejected() != 0) list.refuse_as_unreadable();
  lines.finish();
}

}  // namespace weir
