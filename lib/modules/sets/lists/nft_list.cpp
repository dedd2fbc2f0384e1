// The sets of nftables, as `nft list` and `nft --json list` print them, or as a file for `nft -f` has them.
#include <fmt/core.h>

#include <map>
#include <utility>

#include "weir/modules/sets/lists/formats.h"
#include "weir/modules/sets/lists/json_documents.h"
#include "weir/modules/sets/lists/list_entry.h"

namespace weir {
namespace {

constexpr size_t kLongestNftName = 256;
constexpr std::string_view kOutsideSets = "the address is not an element of a set";

struct NftElement {
  std::string text;
  uint32_t line;
  bool compound;  // a concatenation, or a map's key with its value
};
// Those that hold addresses, or are declared to, by name.
using NftSets = std::map<std::string, std::vector<NftElement>, std::less<>>;

// Gives the words of a line, and each of {},; as a word of its own. Quoted strings and comments are left out.
template <class Visit>
void for_each_nft_word(std::string_view line, Visit visit) {
  for (size_t at = 0;
       (at = line.find_first_not_of(" \t=", at)) != std::string_view::npos && line[at] != '#';) {
    if (line[at] == '"') {
      at = std::min(line.find('"', at + 1), line.size()) + 1;
      continue;
    }
    const size_t end = std::max(std::min(line.find_first_of(" \t={},;#\"", at), line.size()), at + 1);
    visit(line.substr(at, end - at));
    at = end;
  }
}

class NftText {
 public:
  NftText(std::string_view text, NftSets& sets, ListBuilder& list)
      : lines_(text, list), sets_(sets), list_(list) {}

  void read() {
    for (std::string_view line; lines_.next(line);) {
      suspect_markup(line, lines_.number(), list_);
      for_each_nft_word(line, [&](std::string_view word) { read_word(word); });
      if (!in_elements_) end_statement();
    }
    if (depth_ != 0) list_.suspect(lines_.number(), "a brace is left open, so the file is cut off");
  }

 private:
  void read_word(std::string_view word) {
    if (word == "{") {
      ++depth_;
      open_block();
    } else if (word == "}" || word == ";" || (word == "," && in_elements_)) {
      in_elements_ ? end_element() : end_statement();
      if (word != "}") return;
      in_elements_ = false;
      if (depth_ == set_depth_) set_depth_ = 0;
      if (--depth_ < 0) list_.suspect(lines_.number(), "this brace closes nothing, so the file is damaged");
    } else {
      if (words_.empty()) line_ = lines_.number();
      words_.push_back(word);
    }
  }

  void open_block() {
    const bool adds = words_.size() > 1 && (words_[0] == "add" || words_[0] == "create");
    const std::string_view keyword = words_.empty() ? "" : words_[adds ? 1 : 0];
    const bool names_elements = keyword == "define" || (adds && keyword == "element");
    if (names_elements || keyword == "set" || keyword == "map") {
      set_ = words_.back().substr(0, kLongestNftName);
      set_depth_ = depth_;
    }
    in_elements_ = names_elements || keyword == "elements";
    end_statement();
  }

  void end_statement() {
    const auto is_address_type = [](std::string_view word) {
      return word.starts_with("ip") && word.ends_with("_addr");
    };
    const bool declares =
        words_.size() > 1 &&
        ((words_[0] == "type" && is_address_type(words_[1])) ||
         (words_[0] == "typeof" && words_[1].starts_with("ip") && words_.back().ends_with("addr")));
    if (declares) sets_[std::string(set_)];
    if (std::ranges::any_of(words_, holds_address) && std::exchange(counted_line_, line_) != line_)
      set_depth_ != 0 ? list_.reject(line_, {}, "expected `elements = {`")
                      : list_.pass_over(line_, kOutsideSets);
    words_.clear();
  }

  // Options such as a time-out may follow the entry.
  void end_element() {
    if (words_.empty()) return;
    NftElement element{std::string(words_[0]), line_, false};
    size_t next = 1;
    for (; next < words_.size() && (element.text.ends_with('-') || element.text.ends_with('/') ||
                                    words_[next].starts_with('-') || words_[next].starts_with('/'));
         ++next)
      element.text += words_[next];
    element.compound = std::any_of(words_.begin() + next, words_.end(), [](std::string_view word) {
      return word == "." || word == ":" || holds_address(word);
    });
    if (sets_.contains(set_) || std::ranges::any_of(words_, holds_address))
      sets_[std::string(set_)].push_back(std::move(element));
    words_.clear();
  }

  ListLines lines_;
  NftSets& sets_;
  ListBuilder& list_;
  Words words_;  // of the statement or element at hand
  uint32_t line_ = 0;
  uint32_t counted_line_ = 0;
  std::string_view set_;
  int64_t depth_ = 0;
  int64_t set_depth_ = 0;  // 0 outside a set
  bool in_elements_ = false;
};

bool has_address_within(const Node& node) {
  if (node.kind() == Node::Kind::List) return std::ranges::any_of(node.items(), has_address_within);
  if (node.kind() != Node::Kind::Map) return holds_address(text_of(node));
  return std::ranges::any_of(node.members(),
                             [](const Member& member) { return has_address_within(member.value); });
}

// The forms are those of libnftables-json(5).
NftElement read_nft_json_element(const Node& node) {
  const uint32_t line = node.position().line;
  if (node.kind() != Node::Kind::Map)
    return {std::string(text_of(node)), line, node.kind() == Node::Kind::List};
  if (const Node* prefix = node.find("prefix"))
    return {fmt::format("{}/{}", text_under(*prefix, "addr"), text_under(*prefix, "len")), line, false};
  if (const Node* range = node.find("range"); range != nullptr && range->one_or_more().size() == 2)
    return {fmt::format("{}-{}", text_of(range->items()[0]), text_of(range->items()[1])), line, false};
  const Node* const inner = node.find("elem") != nullptr ? node.find("elem") : node.find("val");
  return inner != nullptr ? read_nft_json_element(*inner) : NftElement{"", line, true};
}

void read_nft_json(const Node& node, NftSets& sets, ListBuilder& list) {
  if (node.kind() == Node::Kind::List) {
    for (const Node& item : node.items()) read_nft_json(item, sets, list);
  }
  if (node.kind() != Node::Kind::Map) return;
  for (const auto& [key, value] : node.members()) {
    const std::string name(text_under(value, "name"));
    if (key.text() == "nftables" || key.text() == "add") {
      read_nft_json(value, sets, list);
    } else if (name.empty() || (key.text() != "set" && key.text() != "map" && key.text() != "element")) {
      if (has_address_within(value)) list.pass_over(key.position().line, kOutsideSets);
    } else if (text_under(value, "type").starts_with("ipv") || has_address_within(value)) {
      std::vector<NftElement>& elements = sets[name];
      if (value.find("elem") == nullptr) continue;
      for (const Node& item : value.find("elem")->one_or_more())
        elements.push_back(read_nft_json_element(item));
    }
  }
}

}  // namespace

bool is_nft_line(std::string_view line) {
  Words words;
  for_each_nft_word(line, [&](std::string_view word) { words.push_back(word); });
  const auto brace = std::ranges::find(words, "{");
  if (brace == words.end()) return false;
  const auto before = brace - words.begin();
  return (words[0] == "table" && before <= 3) ||
         ((words[0] == "set" || words[0] == "define") && before == 2) || words[0] == "elements" ||
         (words[0] == "add" && (words[1] == "element" || words[1] == "set"));
}

bool starts_nft_json(std::string_view text) {
  const size_t key = std::min(text.find_first_not_of(" \t\r\n", 1), text.size());
  return text.starts_with('{') && text.substr(key).starts_with("\"nftables\"");
}

void read_nft_list(const ListInput& input, ListBuilder& list) {
  NftSets sets;
  if (starts_nft_json(input.text.substr(std::min(input.text.find('{'), input.text.size())))) {
    for_each_json_document(input.text, list, [&](const Node& root) { read_nft_json(root, sets, list); });
  } else {
    NftText(input.text, sets, list).read();
  }
  if (sets.empty()) list.refuse_as_unreadable();
  SetNames present;
  for (const auto& [name, elements] : sets) present.insert(name);
  for (const std::string_view name : choose_sets(present, "set", input, list)) {
    for (const NftElement& element : sets.find(name)->second) {
      const auto range = element.compound ? std::nullopt : parse_entry(element.text);
      range ? list.add(*range, element.line)
            : list.reject(element.line, element.text, element.compound ? kCompoundEntry : "");
    }
  }
}

}  // namespace weir
