// The output of `ipset save`.
#include <fmt/core.h>

#include <map>
#include <set>

#include "weir/base/text.h"
#include "weir/modules/sets/lists/list_entry.h"
#include "weir/modules/sets/lists/list_lines.h"

namespace weir {
namespace {

using Words = std::vector<std::string_view>;

bool is_ipset_add(const Words& words) { return words.size() >= 3 && (words[0] == "add" || words[0] == "-A"); }
bool is_ipset_create(const Words& words) {
  return words.size() >= 3 && (words[0] == "create" || words[0] == "-N") &&
         words[2].find(':') != std::string_view::npos;
}

bool looks_like_ipset(ListLines lines) {
  constexpr unsigned kMostTitles = 10;
  Words words;
  unsigned titles = 0;
  for (std::string_view line; titles < kMostTitles && lines.next(line);) {
    if (is_list_remark(line)) continue;
    split_cells(line, ' ', words);
    if (is_ipset_create(words) || (is_ipset_add(words) && parse_entry(words[2]))) return true;
    ++titles;
  }
  return false;
}

std::set<std::string_view> choose_ipsets(ListLines lines, std::string_view set_name,
                                         const ListOptions& options, ListBuilder& list) {
  std::set<std::string_view> present;
  Words words;
  for (std::string_view line; lines.next(line);) {
    split_cells(line, ' ', words);
    if (is_ipset_create(words) || is_ipset_add(words)) present.insert(words[1]);
  }
  const Words names(present.begin(), present.end());
  for (const std::string& wanted : options.ipsets) {
    if (!present.contains(wanted))
      list.refuse(0, fmt::format("it has no ipset {}{}", quote_for_message(wanted), suggest(wanted, names)));
  }
  if (!options.ipsets.empty()) return {options.ipsets.begin(), options.ipsets.end()};
  if (present.size() == 1) return present;
  if (!present.contains(set_name)) {
    list.refuse(
        0, fmt::format(
               "it holds {} ipsets, such as {} and {}; choose with `ipset` in the rule file, or with --ipset",
               names.size(), quote_for_message(names[0]), quote_for_message(names[1])));
  }
  list.note(fmt::format("of its {} ipsets, only {} was read", names.size(), quote_for_message(set_name)));
  return {set_name};
}

// A set made with `netmask 24` holds the /24 around each of its entries.
std::optional<uint64_t> ipset_netmask(const Words& create, uint32_t line, const ListBuilder& list) {
  for (size_t i = 3; i < create.size(); ++i) {
    if (create[i] != "netmask" && create[i] != "--netmask" && create[i] != "bitmask") continue;
    const auto length = i + 1 < create.size() ? parse_length(create[i + 1]) : std::nullopt;
    if (!length || *length == 0 || *length > 128)
      list.refuse(line, fmt::format("the ipset's {} must be a length, or a netmask without gaps", create[i]));
    return length;
  }
  return std::nullopt;
}

}  // namespace

bool read_ipset_list(std::string_view text, std::string_view set_name, const ListOptions& options,
                     ListBuilder& list) {
  ListLines lines(text, list);
  if (!looks_like_ipset(lines)) return false;
  const std::set<std::string_view> chosen = choose_ipsets(lines, set_name, options, list);
  Words words;
  bool begun = false;
  std::map<std::string_view, std::optional<uint64_t>> netmasks;
  for (std::string_view line; lines.next(line);) {
    if (is_list_remark(line)) continue;
    split_cells(line, ' ', words);
    if (words.size() >= 3 && (words[0] == "create" || words[0] == "-N") && chosen.contains(words[1]))
      netmasks[words[1]] = ipset_netmask(words, lines.number(), list);
    begun |= is_ipset_create(words) || is_ipset_add(words);
    if (!begun || is_ipset_create(words)) continue;
    if (!is_ipset_add(words)) {
      suspect_markup(line, lines.number(), list);
      if (words.empty() || (words[0] != "flush" && words[0] != "COMMIT"))
        list.reject(lines.number(), {}, "expected `add SET ADDRESS`");
      continue;
    }
    if (!chosen.contains(words[1])) continue;
    bool nomatch = false;
    for (size_t i = 3; i < words.size(); ++i) {
      nomatch |= words[i] == "nomatch";
      if (words[i] == "comment") {
        ++i;
      } else if (std::string_view("nomatch").starts_with(words[i]) && !nomatch) {
        list.suspect(lines.number(), "the line ends in the middle of `nomatch`, so the file is cut off");
      }
    }
    if (auto range = parse_entry(words[2])) {
      if (const auto length = netmasks[words[1]]; length && *length <= range->bits())
        range = widen_to(*range, static_cast<unsigned>(*length));
      nomatch ? list.except(*range, lines.number()) : list.add(*range, lines.number());
    } else {
      suspect_markup(line, lines.number(), list);
      const bool compound = words[2].find(',') != std::string_view::npos;
      list.reject(lines.number(), words[2],
                  compound ? "the entry has a port or another part beside its address" : "");
    }
  }
  return true;
}

}  // namespace weir
