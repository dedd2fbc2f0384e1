#include "json_line.h"

#include <fmt/core.h>
#include <simdjson.h>

#include <algorithm>
#include <memory_resource>
#include <unordered_set>
#include <vector>

#include "line_reader.h"
#include "weir/base/text.h"
#include "weir/config/yaml.h"

namespace weirctl {
namespace {

namespace json = simdjson::ondemand;
using weir::Member;
using weir::Node;

static_assert(LineReader::kPadding >= simdjson::SIMDJSON_PADDING);

bool is_json_space(char c) { return c == ' ' || c == '\t' || c == '\r' || c == '\n'; }

// The longest start of `text` that is UTF-8.
size_t utf8_length(std::string_view text) {
  size_t length = 0;
  for (size_t size = 1; size <= 4 && length + size <= text.size(); ++size) {
    if (weir::is_utf8(text.substr(length, size))) length += std::exchange(size, 0);
  }
  return length;
}

void print_at_place(const Node& node, std::string_view line, uint32_t first_column, std::string& out) {
  const uint32_t column = node.position().column;
  if (out.size() < column - first_column) out.resize(column - first_column, ' ');
  switch (node.kind()) {
    case Node::Kind::Empty:
      out += "null";
      break;
    case Node::Kind::Scalar:
      out += line[column - 1] == '"' ? weir::yaml_quoted(node.text()) : std::string(node.text());
      break;
    case Node::Kind::List:
      out += '[';
      for (const Node& item : node.items()) {
        if (&item != node.items().data()) out += ',';
        print_at_place(item, line, first_column, out);
      }
      out += ']';
      break;
    case Node::Kind::Map:
      out += '{';
      for (const Member& member : node.members()) {
        if (&member != node.members().data()) out += ',';
        print_at_place(member.key, line, first_column, out);
        out += ':';
        print_at_place(member.value, line, first_column, out);
      }
      out += '}';
      break;
  }
}

}  // namespace

class JsonLineParser::Builder {
 public:
  Node parse(std::string_view line, uint32_t line_number) {
    line_ = line;
    line_number_ = line_number;
    has_escapes_ = line.find('\\') != std::string_view::npos;
    arena_.release();
    members_.clear();
    items_.clear();

    const char* const start = &*std::find_if_not(line.begin(), line.end() - 1, is_json_space);
    if (*start != '{')
      fail(start, R"(expected a JSON object, such as {"op":"del","stage":"edge","name":"r7"})");
    const auto error =
        parser_.iterate(line.data(), line.size(), line.size() + LineReader::kPadding).get(document_);
    if (error) fail_to_scan(error);
    // With the last token a brace, the parser cannot walk off the end of a line that was cut off.
    const char last = *std::find_if_not(line.rbegin(), line.rend(), is_json_space);
    if (last != '}') fail(line.end(), "the line does not end with `}`; each change must be on one line");

    json::object object;
    check(document_.get_object().get(object));
    const Node root = read_object(object, start, 1);
    if (const char* rest = nullptr; !document_.current_location().get(rest)) {
      fail(rest, "there is more behind the object; expected one change a line");
    }
    return root;
  }

 private:
  weir::Position place(const char* at) const {
    return {line_number_, static_cast<uint32_t>(at - line_.data() + 1)};
  }

  [[noreturn]] void fail(const char* at, const std::string& message) const {
    throw weir::InputError(message, place(std::clamp(at, line_.begin(), line_.end())));
  }

  // These errors come without a place.
  [[noreturn]] void fail_to_scan(simdjson::error_code error) const {
    if (error == simdjson::MEMALLOC) throw std::bad_alloc();
    if (!weir::is_utf8(line_))
      fail(line_.data() + utf8_length(line_), "this is not UTF-8; save the file as UTF-8");
    if (error == simdjson::UNCLOSED_STRING)
      fail(line_.end(), "a string is not closed; each change must be on one line");
    if (error != simdjson::UNESCAPED_CHARS) fail(line_.begin(), simdjson::error_message(error));
    fail(std::find_if(line_.begin(), line_.end(), [](unsigned char c) { return c < ' '; }),
         "a string holds a control character; write it as an escape, such as \\t");
  }

  void check(simdjson::error_code error) {
    if (error) fail_here(error);
  }

  [[noreturn]] void fail_here(simdjson::error_code error) {
    const char* at = nullptr;
    if (document_.current_location().get(at)) at = line_.end();
    fail(at, error == simdjson::STRING_ERROR
                 ? "the string before this holds an escape that JSON does not have"
                 : "this is not valid JSON: a comma, colon, quote or bracket is missing or extra near here");
  }

  // Builds the value in `place_of()`, which may move while a collection is read. Making a scalar there, and
  // not copying it in, saves a stalled load that would cost more than parsing it.
  template <class Place>
  void read_value(json::value& value, size_t depth, Place place_of) {
    std::string_view token = value.raw_json_token();
    const char* const at = token.data();
    if (*at == '{' || *at == '[') {
      const Node collection = read_collection(value, at, depth + 1);
      *place_of() = collection;
      return;
    }
    while (!token.empty() && is_json_space(token.back())) token.remove_suffix(1);
    if (*at != '"') {
      if (token == "null") return void(std::construct_at(place_of(), place(at)));
      require_bare_value(value, token);
    } else if (has_escapes_) {
      check(value.get_string().get(token));
    } else {
      check(value.get_raw_json_string().error());
      token = {at + 1, token.size() - 2};
    }
    std::construct_at(place_of(), token, place(at));
  }

  void require_bare_value(json::value& value, std::string_view token) const {
    if (token == "true" || token == "false" || !value.get_double().error()) return;
    fail(token.data(), fmt::format("{} is not a JSON value; text and hexadecimal numbers go in double quotes",
                                   weir::quote_for_message(token)));
  }

  Node read_collection(json::value& value, const char* at, size_t depth) {
    if (depth > weir::kMaxYamlDepth)
      fail(at, fmt::format("values nest deeper than {} levels", weir::kMaxYamlDepth));
    if (*at == '{') {
      json::object object;
      check(value.get_object().get(object));
      return read_object(object, at, depth);
    }
    json::array array;
    check(value.get_array().get(array));
    const size_t first = items_.size();
    for (auto next : array) {
      json::value item;
      check(next.get(item));
      const size_t slot = items_.size();
      items_.emplace_back();
      read_value(item, depth, [&] { return &items_[slot]; });
    }
    return {settle(items_, first), place(at)};
  }

  Node read_object(json::object& object, const char* at, size_t depth) {
    const size_t first = members_.size();
    for (auto next : object) {
      check(next.error());
      json::field& field = next.value_unsafe();
      const char* const key_at = field.key().raw() - 1;
      std::string_view key(key_at + 1, std::find(key_at + 1, line_.end(), '"'));
      if (has_escapes_) check(field.unescaped_key().get(key));
      const size_t slot = members_.size();
      std::construct_at(&members_.emplace_back().key, key, place(key_at));
      read_value(field.value(), depth, [&] { return &members_[slot].value; });
    }
    const std::span<const Member> members = settle(members_, first);
    require_distinct_keys(members);
    return {members, place(at)};
  }

  static void require_distinct_keys(std::span<const Member> members) {
    constexpr size_t kFewKeys = 32;
    const auto refuse = [](const Node& key) {
      key.fail(fmt::format("the key {} is repeated; give it once", weir::quote_for_message(key.text())));
    };
    if (members.size() > kFewKeys) {
      std::unordered_set<std::string_view> seen;
      for (const Member& member : members) {
        if (!seen.insert(member.key.text()).second) refuse(member.key);
      }
      return;
    }
    for (size_t i = 1; i < members.size(); ++i) {
      for (size_t j = 0; j < i; ++j) {
        if (members[i].key.text() == members[j].key.text()) refuse(members[i].key);
      }
    }
  }

  // Moves a finished collection from the top of its stack to where it stays.
  template <class T>
  std::span<const T> settle(std::vector<T>& stack, size_t first) {
    const size_t count = stack.size() - first;
    T* const kept = static_cast<T*>(arena_.allocate(count * sizeof(T), alignof(T)));
    std::uninitialized_copy_n(stack.data() + first, count, kept);
    stack.resize(first);
    return {kept, count};
  }

  json::parser parser_;
  json::document document_;
  std::string_view line_;
  uint32_t line_number_ = 0;
  bool has_escapes_ = false;  // without any, strings are used where they lie
  std::vector<Member> members_;
  std::vector<Node> items_;
  std::byte first_block_[16384];
  std::pmr::monotonic_buffer_resource arena_{first_block_, sizeof first_block_};
};

JsonLineParser::JsonLineParser() : builder_(std::make_unique<Builder>()) {}
JsonLineParser::~JsonLineParser() = default;

Node JsonLineParser::parse(std::string_view line, uint32_t line_number) {
  return builder_->parse(line, line_number);
}

std::string reprint_for_yaml(const Node& node, std::string_view line) {
  std::string out;
  print_at_place(node, line, node.position().column, out);
  return out;
}

}  // namespace weirctl
