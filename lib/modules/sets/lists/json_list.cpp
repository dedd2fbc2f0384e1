// JSON, as one document or one a line. A value is known by its path of keys, such as "prefixes.ip_prefix".
#include <fmt/core.h>

#include <bit>
#include <map>

#include "weir/base/text.h"
#include "weir/modules/sets/lists/formats.h"
#include "weir/modules/sets/lists/json_documents.h"
#include "weir/modules/sets/lists/list_entry.h"
#include "weir/modules/sets/lists/number_column.h"

namespace weir {
namespace {

constexpr size_t kLongestKey = 256;  // of which the rest is ignored
constexpr std::string_view kJsonFailure = "this is an error message in JSON, not a list";

class JsonReader {
 public:
  JsonReader(const ListOptions& options, ListBuilder& list) : options_(options), list_(list) {}

  void read_document(const Node& root) {
    // Files that were joined have a count each.
    if (const auto count = parse_length(text_under(root, "records")))
      records_ = records_.value_or(0) + *count;
    needs_records_ |= !text_under(root, "sblid").empty();
    for (const std::string_view error : {text_under(root, "error"), text_under(root, "errors")}) {
      if (list_.rows() == 0 && !error.empty() && error != "false" && error != "0")
        list_.suspect(root.position().line, kJsonFailure);
    }
    read(root, {});
  }

  void finish() {
    const size_t rows = list_.rows();
    if (failure_line_ != 0 && rows <= 1 && !has_listed_entry_) list_.suspect(failure_line_, kJsonFailure);
    if (rows == 0 && records_ != 0 && (!has_empty_list_ || has_other_entries_ || list_.rejected() != 0))
      list_.refuse_as_unreadable();
    for (size_t i = 0; i < options_.where.size() && rows != 0; ++i) {
      if ((filters_seen_ >> i & 1) == 0)
        list_.refuse(0, fmt::format("no object has the key {} of `where`",
                                    quote_for_message(options_.where[i].column)));
    }
    for (const auto& [key, column] : lengths_)
      column.require_clear(paths_[paths_[0] ? 0 : 1].value_or(""), key, list_);
    if (!records_ && needs_records_)
      list_.suspect(0, "its closing metadata line is missing, so it is cut off");
    if (records_ && *records_ != rows && options_.where.empty())
      list_.suspect(
          0, fmt::format("its metadata counts {} records, but it has {}, so it is cut off", *records_, rows));
    list_.promise(records_.value_or(0));
  }

 private:
  // What a value takes from the objects and lists around it.
  struct Context {
    uint64_t filters_met = 0;
    bool below_list = false;
    bool is_item = false;
    const Member* length = nullptr;  // in the same object
    const Node* last = nullptr;      // the end of the range that the value starts
  };

  // Whether `column` names the value at hand, by the end of its path.
  bool is_named() const {
    return std::ranges::any_of(options_.columns, [&](const std::string& name) {
      return path_ == name || (path_.ends_with(name) && path_[path_.size() - name.size() - 1] == '.');
    });
  }
  bool is_wanted() const { return options_.columns.empty() || is_named(); }

  template <class Work>
  void under(std::string_view key, Work work) {
    const size_t size = path_.size();
    path_.append(size == 0 ? "" : ".").append(key.substr(0, kLongestKey));
    work();
    path_.resize(size);
  }

  void read(const Node& node, const Context& context) {
    if (node.kind() == Node::Kind::Map) read_object(node, {context.filters_met, context.below_list});
    if (node.kind() == Node::Kind::List) read_items(node, context);
    if (node.kind() == Node::Kind::Scalar) read_value(node, context);
  }

  void read_items(const Node& node, const Context& outer) {
    const std::span<const Node> items = node.items();
    Context context{.filters_met = outer.filters_met, .below_list = true, .is_item = true};
    has_empty_list_ |= items.empty();
    if (const auto first =
            items.size() == 2 && is_wanted() ? parse_single_address(text_of(items[0])) : std::nullopt) {
      const bool has_last = parse_single_address(text_of(items[1])).has_value();
      if (has_last && (path_.ends_with("range") || path_.ends_with("Range"))) {
        context.last = &items[1];
        return read_value(items[0], context);
      }
      if (outer.is_item &&
          (has_last || fits_length(*first, parse_length(text_of(items[1])).value_or(UINT64_MAX))))
        return list_.reject(node.position().line, {}, "a pair may or may not be a range or a prefix");
    }
    const auto is_entry = [](const Node& item) { return parse_entry(text_of(item)).has_value(); };
    const bool lists_entries = !outer.is_item && is_wanted() && std::ranges::any_of(items, is_entry);
    for (const Node& item : items) {
      const size_t before = list_.rows();
      read(item, context);
      if (list_.rows() != before || item.kind() != Node::Kind::Scalar) continue;
      lists_entries ? list_.reject(item.position().line, item.text()) : count_if_address(item);
    }
  }

  void read_object(const Node& node, Context context) {
    for (size_t i = 0; i < options_.where.size(); ++i) {
      const Node* const value = node.find(options_.where[i].column);
      if (value == nullptr) continue;
      filters_seen_ |= uint64_t{1} << i;
      const auto is_admitted = [&](const Node& item) { return admits(options_.where[i], text_of(item)); };
      if (std::ranges::none_of(value->one_or_more(), is_admitted)) return list_.skip();
      context.filters_met |= uint64_t{1} << i;
    }
    const Parts parts = find_parts(node);
    context.length = parts.length;
    const size_t before = list_.rows();
    for (const Member& member : node.members()) {
      if (&member == parts.length || &member.value == parts.last) continue;
      context.last = &member.value == parts.first ? parts.last : nullptr;
      if (!holds_address(member.key.text())) {
        under(member.key.text(), [&] { read(member.value, context); });
        continue;
      }
      under("*", [&] {
        read_value(member.key, {context.filters_met, true});
        under("value", [&] { read(member.value, context); });
      });
    }
    if (list_.rows() != before) return;
    for (const Member& member : node.members()) count_if_address(member.value);
  }

  // The members of an object that make an entry only together with another.
  struct Parts {
    const Member* length = nullptr;
    const Node* first = nullptr;
    const Node* last = nullptr;
  };
  Parts find_parts(const Node& object) {
    Parts parts;
    for (const Member& member : object.members()) {
      const std::string_view key = member.key.text();
      const std::string_view text = text_of(member.value);
      look_for_failure(key, text, member.key.position().line);
      const bool is_address = parse_single_address(text).has_value();
      if (!is_address && (text.empty() || text == "true" || text == "false" || holds_address(text))) continue;
      const ColumnName name = judge_column_name(key);
      under(key, [&] {
        if (is_address ? is_netmask(text) && contains_ignoring_case(key, "mask")
                       : name == ColumnName::Length || (is_named() && parse_length(text)))
          parts.length = &member;
        if (!is_address && name == ColumnName::MaybeLength && options_.columns.empty() &&
            parts.length == nullptr)
          parts.length = &member;
        if (is_address && name == ColumnName::First && is_wanted()) parts.first = &member.value;
        if (is_address && name == ColumnName::Last && is_wanted()) parts.last = &member.value;
      });
    }
    if (parts.first == nullptr) parts.last = nullptr;
    return parts;
  }

  void read_value(const Node& node, const Context& context) {
    const std::string_view text = node.text();
    const uint32_t line = node.position().line;
    std::optional<sets::AnyRange> range =
        context.last != nullptr ? join_range(text, context.last->text()) : parse_entry(text);
    has_other_entries_ |= range.has_value();
    if (!is_wanted()) return;
    const bool should_be_entry = is_named() || context.last != nullptr || path_ == paths_[0] ||
                                 path_ == paths_[1] || is_garbled_address(text);
    if (!range && !should_be_entry) return;
    if (std::popcount(context.filters_met) != std::ssize(options_.where)) return list_.skip();
    if (!range) return list_.reject(line, text, context.last != nullptr ? "its two ends make no range" : "");
    if (options_.columns.empty()) require_one_path(range->ipv6, line);
    has_listed_entry_ |= context.below_list;

    if (context.length != nullptr && context.last == nullptr && parse_single_address(text)) {
      const std::string_view key = context.length->key.text().substr(0, kLongestKey);
      if (options_.columns.empty() && judge_column_name(key) == ColumnName::MaybeLength) {
        lengths_.try_emplace(std::string(key), ColumnName::MaybeLength, false)
            .first->second.read(context.length->value.text(), *range);
      } else {
        range = join_prefix(text, context.length->value.text());
      }
    }
    range ? list_.add(*range, line)
          : list_.reject(line, {}, "the prefix length is not valid for the address");
  }

  // IPv6 may have a path of its own if that says so, as "ipv6_prefixes" does.
  void require_one_path(bool ipv6, uint32_t line) {
    std::optional<std::string>& known = paths_[ipv6 ? 1 : 0];
    if (!known) known = path_;
    const bool families_differ =
        paths_[0] && paths_[1] && paths_[0] != paths_[1] && paths_[1]->find('6') == std::string::npos;
    if (known == path_ && !families_differ) return;
    list_.refuse(line,
                 fmt::format("both {} and {} hold addresses; name the keys to take with `column` (--column)",
                             quote_for_message(known != path_ ? *known : *paths_[ipv6 ? 0 : 1]),
                             quote_for_message(path_)));
  }

  void count_if_address(const Node& node) {
    if (options_.columns.empty() && holds_address(text_of(node)))
      list_.pass_over(node.position().line, "the value is not just an address, a prefix or a range");
  }

  // A server's refusal often names the client's address.
  void look_for_failure(std::string_view key, std::string_view value, uint32_t line) {
    if (list_.rows() > 1 || failure_line_ != 0 || value.empty()) return;
    const auto key_has = [&](std::string_view word) { return contains_ignoring_case(key, word); };
    const uint64_t status = key_has("status") || key_has("code") ? parse_number(value).value_or(0) : 0;
    if (key_has("message") || key == "msg" || key == "detail" || (status >= 400 && status < 600) ||
        tells_of_failure(value))
      failure_line_ = line;
  }

  const ListOptions& options_;
  ListBuilder& list_;
  std::string path_;
  std::optional<std::string> paths_[2];  // where IPv4 and IPv6 entries have been found, without `column`
  std::map<std::string, NumberColumn> lengths_;
  uint64_t filters_seen_ = 0;
  std::optional<uint64_t> records_;
  bool needs_records_ = false;  // Spamhaus ends its lists with their count
  uint32_t failure_line_ = 0;
  bool has_listed_entry_ = false;
  bool has_other_entries_ = false;  // under any key
  bool has_empty_list_ = false;
};

}  // namespace

void read_json_list(const ListInput& input, ListBuilder& list) {
  JsonReader reader(input.options, list);
  for_each_json_document(input.text, list, [&](const Node& root) { reader.read_document(root); });
  reader.finish();
}

}  // namespace weir
