// The output of `ipset save`.
#include <fmt/core.h>

#include <map>

#include "weir/modules/sets/lists/formats.h"
#include "weir/modules/sets/lists/list_entry.h"

namespace weir {
namespace {

bool is_ipset_add(const Words& words) { return words.size() >= 3 && (words[0] == "add" || words[0] == "-A"); }
bool is_ipset_create(const Words& words) {
  return words.size() >= 3 && (words[0] == "create" || words[0] == "-N");
}

SetNames ipsets_in(ListLines lines) {
  SetNames names;
  Words words;
  for (std::string_view line; lines.next(line);) {
    split_words(line, " \t", words);
    if (is_ipset_create(words) || is_ipset_add(words)) names.insert(words[1]);
  }
  return names;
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

bool has_nomatch(const Words& add, uint32_t line, ListBuilder& list) {
  for (size_t i = 3; i < add.size(); ++i) {
    if (add[i] == "nomatch") return true;
    if (add[i] == "comment") {
      ++i;
    } else if (std::string_view("nomatch").starts_with(add[i])) {
      list.suspect(line, "the line ends in the middle of `nomatch`, so the file is cut off");
    }
  }
  return false;
}

}  // namespace

bool is_ipset_line(std::string_view line) {
  Words words;
  split_words(line, " \t", words);
  return (is_ipset_create(words) && words[2].find(':') != std::string_view::npos) ||
         (is_ipset_add(words) && parse_entry(words[2]));
}

void read_ipset_list(const ListInput& input, ListBuilder& list) {
  ListLines lines(input.text, list);
  const SetNames present = ipsets_in(lines);
  const SetNames chosen = choose_sets(present, "ipset", input, list);
  std::map<std::string_view, std::optional<uint64_t>> netmasks;
  Words words;
  for (std::string_view line; lines.next_row(line);) {
    split_words(line, " \t", words);
    if (!is_ipset_create(words) && !is_ipset_add(words)) {
      if (words[0] != "flush" && words[0] != "COMMIT") lines.reject(line, {}, "expected `add SET ADDRESS`");
    } else if (!chosen.contains(words[1])) {
      continue;
    } else if (is_ipset_create(words)) {
      netmasks[words[1]] = ipset_netmask(words, lines.number(), list);
    } else if (auto range = parse_entry(words[2])) {
      if (const auto length = netmasks[words[1]]; length && *length <= range->bits())
        range = widen_to(*range, static_cast<unsigned>(*length));
      has_nomatch(words, lines.number(), list) ? list.except(*range, lines.number())
                                               : list.add(*range, lines.number());
    } else {
      lines.reject(line, words[2], words[2].find(',') != std::string_view::npos ? kCompoundEntry : "");
    }
  }
  if (present.empty() && list.rejected() != 0) list.refuse_as_unreadable();
  lines.finish();
}

}  // namespace weir
