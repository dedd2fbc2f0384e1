#include "weir/config/yaml.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "weir/base/text.h"
#include "weir/config/yaml_events.h"

namespace weir {
namespace {

// An alias shares its anchor's nodes, so it costs nothing here. The weight and the height say what it would
// cost whoever walks the tree.
struct Subtree {
  Node node;
  size_t weight = 1;
  size_t height = 0;
};

std::string_view view_of(const yaml_char_t* text) {
  return text == nullptr ? "" : reinterpret_cast<const char*>(text);
}

class TreeBuilder {
 public:
  TreeBuilder(std::string_view text, std::pmr::memory_resource& arena) : events_(text), arena_(arena) {}

  Node document() {
    Node root(Position{1, 1});
    while (next() != YAML_STREAM_END_EVENT) {
      if (events_.event().type != YAML_DOCUMENT_START_EVENT) continue;
      const Position start = events_.position();
      next();
      const Node content = subtree(0).node;
      if (content.kind() == Node::Kind::Empty) continue;
      if (root.kind() != Node::Kind::Empty) {
        throw InputError("a second YAML document starts here; join the two, without the ---", start);
      }
      root = content;
    }
    return root;
  }

 private:
  yaml_event_type_t next() {
    events_.advance();
    return events_.event().type;
  }

  [[noreturn]] void fail(const std::string& message) const { throw InputError(message, events_.position()); }

  void require_depth(size_t depth) const {
    if (depth > kMaxYamlDepth)
      fail(fmt::format("this is nested more than {} deep, which no rule needs", kMaxYamlDepth));
  }

  template <class T>
  std::span<const T> keep(std::span<const T> values) {
    if (values.empty()) return {};
    auto* const kept = static_cast<T*>(arena_.allocate(values.size_bytes(), alignof(T)));
    std::uninitialized_copy(values.begin(), values.end(), kept);
    return {kept, values.size()};
  }

  // Takes the node that starts at the current event, inside `depth` lists and mappings.
  Subtree subtree(size_t depth) {
    const yaml_event_t& event = events_.event();
    if (event.type == YAML_ALIAS_EVENT) return alias(view_of(event.data.alias.anchor), depth);
    // The three kinds of event that remain start with the same two members.
    const std::string_view tag = view_of(event.data.scalar.tag);
    if (!tag.empty() && !tag.starts_with("tag:yaml.org,2002:")) {
      // YAML would read `! 10.0.0.0/8` as 10.0.0.0/8: the opposite of what was meant.
      fail("in YAML, ! starts a tag and does not negate; write {not: VALUE}");
    }
    if (event.data.scalar.anchor == nullptr) return content(depth);
    std::string anchor(view_of(event.data.scalar.anchor));
    const Subtree tree = content(depth);
    anchors_.insert_or_assign(std::move(anchor), tree);
    return tree;
  }

  Subtree content(size_t depth) {
    if (events_.event().type == YAML_SCALAR_EVENT) return scalar();
    require_depth(depth + 1);
    return events_.event().type == YAML_SEQUENCE_START_EVENT ? list(depth + 1) : mapping(depth + 1);
  }

  Subtree alias(std::string_view name, size_t depth) {
    const auto found = anchors_.find(std::string(name));
    if (found == anchors_.end())
      fail(fmt::format("no anchor {} is complete before this alias", quote_for_message(name)));
    alias_weight_ += found->second.weight;
    if (alias_weight_ > kMaxAliasBytes) {
      fail(fmt::format("aliases expand to more than the limit of {} MiB", kMaxAliasBytes >> 20));
    }
    require_depth(depth + found->second.height);
    return found->second;
  }

  Subtree scalar() {
    const std::string_view text = events_.scalar();
    const bool null = text.empty() || text == "~" || text == "null" || text == "Null" || text == "NULL";
    if (null && events_.event().data.scalar.plain_implicit != 0) return {Node(events_.position())};
    const std::span<const char> kept = keep<char>(text);
    return {Node(std::string_view(kept.data(), kept.size()), events_.position()), text.size() + 1};
  }

  Node child_of(Subtree& parent, size_t depth) {
    const Subtree child = subtree(depth);
    parent.weight += child.weight;
    parent.height = std::max(parent.height, child.height + 1);
    return child.node;
  }

  Subtree list(size_t depth) {
    const Position start = events_.position();
    const size_t first = open_items_.size();
    Subtree tree{.height = 1};
    while (next() != YAML_SEQUENCE_END_EVENT) open_items_.push_back(child_of(tree, depth));
    tree.node = Node(keep<Node>(std::span(open_items_).subspan(first)), start);
    open_items_.resize(first);
    return tree;
  }

  Subtree mapping(size_t depth) {
    const Position start = events_.position();
    const size_t first = open_members_.size();
    Subtree tree{.height = 1};
    std::optional<size_t> merge;
    while (next() != YAML_MAPPING_END_EVENT) {
      // In quotes it is a name like any other.
      const yaml_event_t& event = events_.event();
      if (event.type == YAML_SCALAR_EVENT && event.data.scalar.plain_implicit != 0 &&
          events_.scalar() == "<<")
        merge = open_members_.size();
      const Node key = child_of(tree, depth);
      if (key.kind() != Node::Kind::Scalar) key.fail("a key must be a plain word, as in {key: value}");
      next();
      open_members_.push_back({key, child_of(tree, depth)});
    }
    refuse_repeats(std::span(open_members_).subspan(first));
    if (merge) resolve_merge(first, *merge);
    tree.node = Node(keep<Member>(std::span(open_members_).subspan(first)), start);
    open_members_.resize(first);
    return tree;
  }

  static void refuse_repeats(std::span<const Member> members) {
    constexpr size_t kMostComparedInPairs = 16;
    std::unordered_set<std::string_view> seen;
    for (size_t i = 0; i < members.size(); ++i) {
      const std::string_view key = members[i].key.text();
      if (members.size() > kMostComparedInPairs && seen.insert(key).second) continue;
      for (const Member& earlier : members.first(i)) {
        if (earlier.key.text() != key) continue;
        members[i].key.fail(fmt::format("the key {} is repeated; it was first given on line {}",
                                        quote_for_message(key), earlier.key.position().line));
      }
    }
  }

  // The mapping's own keys win, and then those of the earlier source.
  void resolve_merge(size_t first, size_t merge) {
    const Node sources = open_members_[merge].value;
    open_members_.erase(open_members_.begin() + merge);
    std::unordered_set<std::string_view> taken;
    for (const Member& own : std::span(open_members_).subspan(first)) taken.insert(own.key.text());
    for (const Node& source : sources.one_or_more()) {
      for (const Member& member : source.members()) {
        if (taken.insert(member.key.text()).second) open_members_.push_back(member);
      }
    }
  }

  YamlEvents events_;
  std::pmr::memory_resource& arena_;
  // The children of the lists and mappings that are still open, innermost last.
  std::vector<Node> open_items_;
  std::vector<Member> open_members_;
  std::unordered_map<std::string, Subtree> anchors_;
  size_t alias_weight_ = 0;
};

}  // namespace

YamlDocument::YamlDocument(std::string_view text)
    : arena_(std::make_unique<std::pmr::monotonic_buffer_resource>()) {
  if (text.size() > kMaxYamlBytes) {
    throw InputError(fmt::format("the text is larger than the limit of {} MiB", kMaxYamlBytes >> 20), {1, 1});
  }
  root_ = TreeBuilder(text, *arena_).document();
}

}  // namespace weir
