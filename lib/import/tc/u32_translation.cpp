#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <utility>

#include "weir/cls/u32/match_text.h"
#include "weir/import/tc/translation.h"

namespace weir::tc {
namespace {

using u32::Origin;

std::string table_name(uint32_t id) { return fmt::format("ht{:x}", id); }

// What some u32 filters and the tables below them do with offsets.
struct Reach {
  unsigned depth = 0;
  bool computes_offset = false;
  bool inherits_offset = false;  // reads one that no link above it has computed

  void include(const Reach& other) {
    depth = std::max(depth, other.depth);
    computes_offset |= other.computes_offset;
    inherits_offset |= other.inherits_offset;
  }
};

class U32StagePlan {
 public:
  U32StagePlan(const Hook& hook, std::vector<PlannedStage>& stages, ScriptListener& listener)
      : hook_(hook), stages_(stages), listener_(listener) {
    for (const auto& [id, table] : hook.tables) {
      for (const auto& [place, node] : table.nodes) some_link_eats_ |= node.u32.link.eats;
    }
  }

  void add_priority(const Priority& priority) {
    const auto& nodes = hook_.tables.at(priority.root_table).nodes;
    Reach whole;
    for (const auto& [place, node] : nodes) whole.include(reach_of(node, 0));
    // Each priority starts without an offset, but within a stage one lasts.
    if (whole.inherits_offset && offset_lingers_) finish();
    for (const auto& [place, node] : nodes) {
      add_rule(node, {}, priority.protocol);
      offset_lingers_ |= reach_of(node, 0).computes_offset;
      if (!node.u32.is_terminal || node.effect.end != Effect::End::Continue) continue;
      if (whole.inherits_offset && offset_lingers_)
        throw InputError("weir cannot express `continue` where later filters use an earlier link's offset",
                         node.at);
      finish();
    }
  }

  void finish() {
    // The list grows as these link on.
    for (size_t i = 0; i < linked_.size(); ++i) {
      const std::string name = table_name(linked_[i]);
      const Table& table = hook_.tables.at(linked_[i]);
      for (const auto& [place, node] : table.nodes) {
        if (node.u32.is_terminal && node.effect.end == Effect::End::Continue)
          throw InputError("weir cannot express `continue` inside a linked table", node.at);
        u32::Match match{.table = name};
        if (table.divisor > 1) match.bucket = bucket_of(place);
        add_rule(node, match, kAllProtocols);
      }
    }
    stages_.push_back({Kind::U32, std::exchange(rules_, {})});
    linked_.clear();
    offset_lingers_ = false;
  }

 private:
  const Table& linked_table(const Filter& node) const {
    const auto table = hook_.tables.find(node.u32.linked_table);
    if (table == hook_.tables.end())
      throw InputError("the table that this filter links to is deleted later", node.at);
    return table->second;
  }

  Reach reach_of(const Filter& node, unsigned depth) {
    const U32Options& options = node.u32;
    Reach reach;
    if (options.linked_table != 0) {
      if (depth < u32::kMaxDepth && !reaches_.contains(options.linked_table)) {
        Reach below;
        for (const auto& [place, inner] : linked_table(node).nodes) below.include(reach_of(inner, depth + 1));
        reaches_[options.linked_table] = below;
      }
      if (depth < u32::kMaxDepth) reach = reaches_[options.linked_table];
      if (depth + ++reach.depth > u32::kMaxDepth)
        throw InputError("these links form a loop, or nest more than 8 deep", node.at);
      reach.inherits_offset = !options.link.offset && (reach.inherits_offset || options.link.eats);
      reach.computes_offset |= options.link.offset.has_value();
    }
    for (const u32::Key& key : options.keys) reach.inherits_offset |= key.place.origin == Origin::NextHeader;
    return reach;
  }

  bool may_have_eaten(const u32::Match& match) const { return some_link_eats_ && !match.table.empty(); }

  // The kernel takes the outer tag out of a frame, so MAC addresses end right before the inner type.
  static void add_link_key(const u32::Key& key, std::vector<u32::Key>& keys, Position at) {
    for (const int half : {0, 2}) {
      const int place = key.place.at + half;
      const uint32_t value = key.value >> (16 - 8 * half) & 0xffff;
      const uint32_t mask = key.mask >> (16 - 8 * half) & 0xffff;
      if (mask == 0) continue;
      if (place < -14) throw InputError("this filter reads before the start of the frame", at);
      const u32::Place from{place == -2 ? Origin::Network : Origin::Link, 2,
                            static_cast<int16_t>(place == -2 ? place : place + 14)};
      keys.push_back({from, value, mask});
    }
  }

  void add_rule(const Filter& node, u32::Match match, uint16_t protocol) {
    const U32Options& options = node.u32;
    require_no_in_device(hook_, node);
    if (options.linked_table == 0 && !options.is_terminal)
      return listener_.warning(
          node.at, "this filter has no action, flowid or link, so tc never selects it; it is left out");
    if (u32::names_a_tag(protocol)) {
      match.keys.push_back({{Origin::Link, 2, 12}, protocol, 0xffff});
    } else if (protocol != kAllProtocols) {
      match.eth_type = protocol;
      match.tagged = false;
    }
    const size_t first_key = match.keys.size();
    for (const u32::Key& key : options.keys) {
      if (key.place.origin == Origin::Network && key.place.at < 0 && !may_have_eaten(match)) {
        add_link_key(key, match.keys, node.at);
      } else {
        match.keys.push_back(key);
      }
    }
    // The kernel counts from behind the first tag, and weir's `network` lies behind both.
    constexpr int kBehindOneTag = 18;
    for (u32::Key& key : std::span(match.keys).subspan(first_key)) {
      if (u32::names_a_tag(protocol) && key.place.origin == Origin::Network)
        key.place = {Origin::Link, key.place.size, static_cast<int16_t>(key.place.at + kBehindOneTag)};
    }

    const std::string linked_name = table_name(options.linked_table);
    if (options.linked_table != 0) {
      match.linked_table = linked_name;
      match.link = link_of(node, match);
      if (std::find(linked_.begin(), linked_.end(), options.linked_table) == linked_.end())
        linked_.push_back(options.linked_table);
    }
    rules_.push_back(
        {node.at, u32::print_rule(match), options.is_terminal ? std::optional(node.effect) : std::nullopt});
  }

  u32::Link link_of(const Filter& node, const u32::Match& match) const {
    u32::Link link = node.u32.link;
    const unsigned divisor = linked_table(node).divisor;
    if (link.hash_key && (divisor == 1 || link.hash_key->mask == 0)) link.hash_key.reset();
    if (!link.hash_key) return link;
    u32::HashKey& key = *link.hash_key;
    key.divisor = divisor;
    const bool within_macs =
        key.place.at >= -12 && (key.place.at < -4 || (key.place.at == -4 && (key.mask & 0xffff) == 0));
    if (within_macs && !may_have_eaten(match))
      key.place = {Origin::Link, 4, static_cast<int16_t>(key.place.at + 14)};
    if (key.place.at == -16 && key.mask <= 0xffff && !may_have_eaten(match)) key.place = {Origin::Link, 2, 0};
    return link;
  }

  const Hook& hook_;
  std::vector<PlannedStage>& stages_;
  ScriptListener& listener_;
  bool some_link_eats_ = false;
  std::map<uint32_t, Reach> reaches_;  // of tables
  // Of the stage in hand.
  std::vector<PlannedRule> rules_;
  std::vector<uint32_t> linked_;
  bool offset_lingers_ = false;
};

}  // namespace

void plan_u32(const Hook& hook, Run run, std::vector<PlannedStage>& stages, ScriptListener& listener) {
  U32StagePlan plan(hook, stages, listener);
  for (const Priority* priority : run) plan.add_priority(*priority);
  plan.finish();
}

void report_unlinked_tables(const Hook& hook, ScriptListener& listener) {
  std::set<uint32_t> linked;
  for (const auto& [id, table] : hook.tables) {
    for (const auto& [place, node] : table.nodes) linked.insert(node.u32.linked_table);
  }
  for (const auto& [id, table] : hook.tables) {
    if (table.is_root || table.nodes.empty() || linked.contains(id)) continue;
    listener.warning(
        table.nodes.begin()->second.at,
        fmt::format("no filter links to table {:x}:, so tc never selects its {} filters; they are left out",
                    id, table.nodes.size()));
  }
}

}  // namespace weir::tc
