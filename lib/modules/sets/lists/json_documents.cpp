// RapidJSON's event reader is used because it tells where it is, and each entry needs its line.
#include "weir/modules/sets/lists/json_documents.h"

#include <fmt/core.h>
#include <rapidjson/error/en.h>
#include <rapidjson/memorystream.h>
#include <rapidjson/reader.h>

#include <memory_resource>

#include "weir/modules/sets/lists/formats.h"
#include "weir/modules/sets/lists/list_entry.h"

namespace weir {
namespace {

constexpr size_t kMaxJsonDepth = 64;
constexpr size_t kMaxJsonValues = 64'000'000;

class JsonDocuments : public rapidjson::BaseReaderHandler<rapidjson::UTF8<>, JsonDocuments> {
 public:
  JsonDocuments(std::string_view text, ListBuilder& list)
      : text_(text), stream_(text.data(), text.size()), list_(list) {}

  void read(const std::function<void(const Node&)>& visit) {
    for (;;) {
      rapidjson::SkipWhitespace(stream_);
      const std::string_view rest = text_.substr(stream_.Tell());
      if (rest.empty()) return;
      if (rest[0] == '{' || rest[0] == '[') {
        visit(parse());
        children_.clear();
        arena_.release();
        continue;
      }
      const std::string_view other = take_line();
      if (is_list_remark(other)) continue;
      suspect_markup(other, here().line, list_);
      constexpr std::string_view kCause = "this is not JSON";
      holds_address(other) ? list_.reject(here().line, {}, kCause) : list_.pass_over(here().line, kCause);
    }
  }

  // The reader's events. Numbers and keys come as strings.
  bool Null() { return add(Node(here())); }
  bool Bool(bool value) { return add(Node(std::string_view(value ? "true" : "false"), here())); }
  bool String(const char* text, size_t size, bool /*copy*/) {
    return add(Node(std::string_view(keep<char>({text, size}).data(), size), here()));
  }
  bool StartObject() { return open(true); }
  bool StartArray() { return open(false); }
  bool EndObject(size_t /*members*/) { return close(); }
  bool EndArray(size_t /*items*/) { return close(); }

 private:
  struct Open {
    bool is_object;
    size_t first_child;
    Position position;
  };

  const Node& parse() {
    constexpr unsigned kFlags = rapidjson::kParseStopWhenDoneFlag | rapidjson::kParseNumbersAsStringsFlag |
                                rapidjson::kParseTrailingCommasFlag | rapidjson::kParseCommentsFlag |
                                rapidjson::kParseNanAndInfFlag;
    values_ = 0;
    const uint32_t first_line = here().line;
    const rapidjson::ParseResult result = reader_.Parse<kFlags>(stream_, *this);
    if (result.IsError()) {
      const uint32_t line = here().line;
      std::string_view cause = rapidjson::GetParseError_En(result.Code());
      cause.remove_suffix(1);  // its full stop
      list_.suspect(line, stream_.Peek() == '<'
                              ? "a web page begins here, most likely an error page, so the list is cut off"
                              : fmt::format("the JSON is cut off or damaged ({})", cause));
      // With one document a line, the next may be whole.
      const bool at_next = line != first_line && stream_.Peek() == '{';
      if (!at_next && holds_address(take_line())) list_.reject(line, {}, "this is not JSON");
      while (!open_.empty()) close();
    }
    return children_.front();
  }

  std::string_view take_line() {
    const size_t start = stream_.Tell();
    while (stream_.Peek() != '\0' && stream_.Peek() != '\n' && stream_.Peek() != '\r') stream_.Take();
    return text_.substr(start, stream_.Tell() - start);
  }

  Position here() {
    for (; counted_ < stream_.Tell(); ++counted_) {
      const std::string_view rest = text_.substr(counted_);
      if (rest[0] == '\n' || (rest[0] == '\r' && !rest.starts_with("\r\n") && !rest.starts_with("\r\r\n")))
        ++line_;
    }
    return {line_, 0};
  }

  template <class T>
  std::span<const T> keep(std::span<const T> values) {
    if (values.empty()) return {};
    auto* const kept = static_cast<T*>(arena_.allocate(values.size_bytes(), alignof(T)));
    std::uninitialized_copy(values.begin(), values.end(), kept);
    return {kept, values.size()};
  }

  bool add(const Node& node) {
    if (++values_ > kMaxJsonValues)
      list_.refuse(line_, fmt::format("a JSON document may have at most {} keys and values", kMaxJsonValues));
    children_.push_back(node);
    return true;
  }

  bool open(bool is_object) {
    if (open_.size() == kMaxJsonDepth)
      list_.refuse(here().line, fmt::format("the JSON is nested deeper than {}", kMaxJsonDepth));
    open_.push_back({is_object, children_.size(), here()});
    return true;
  }

  bool close() {
    const Open last = open_.back();
    open_.pop_back();
    const auto children = std::span(children_).subspan(last.first_child);
    members_.clear();
    for (size_t i = 0; last.is_object && i + 1 < children.size(); i += 2)
      members_.push_back({children[i], children[i + 1]});
    const Node node = last.is_object ? Node(keep<Member>(members_), last.position)
                                     : Node(keep<Node>(children), last.position);
    children_.resize(last.first_child);
    return add(node);
  }

  std::string_view text_;
  rapidjson::MemoryStream stream_;
  rapidjson::Reader reader_;
  ListBuilder& list_;
  size_t counted_ = 0;  // the bytes whose line breaks are in line_
  uint32_t line_ = 1;
  size_t values_ = 0;
  std::pmr::monotonic_buffer_resource arena_;
  std::vector<Open> open_;
  std::vector<Node> children_;  // of all that is open; an object's are its keys and values in turn
  std::vector<Member> members_;
};

}  // namespace

bool starts_json(std::string_view text) {
  if (text.empty() || (text[0] != '{' && text[0] != '[')) return false;
  const size_t next = text.find_first_not_of(" \t\r\n", 1);
  return next == std::string_view::npos ||
         std::string_view("\"{[]}").find(text[next]) != std::string_view::npos;
}

void for_each_json_document(std::string_view text, ListBuilder& list,
                            const std::function<void(const Node&)>& visit) {
  JsonDocuments(text, list).read(visit);
}

}  // namespace weir
