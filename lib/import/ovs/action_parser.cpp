#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "weir/import/ovs/bridge.h"
#include "weir/packet/burst.h"
#include "weir/packet/ether.h"

namespace weir::ovs {
namespace {

using ActionKind = FlowAction::Kind;
using Actions = std::vector<FlowAction>;

constexpr size_t kMostWordsInFlow = 4096;  // with its groups written out
constexpr unsigned kDeepestGroup = 16;

// Actions that set one field, and that field.
constexpr std::pair<std::string_view, std::string_view> kSetters[] = {
    {"mod_dl_src", "dl_src"},         {"mod_dl_dst", "dl_dst"},    {"mod_nw_src", "nw_src"},
    {"mod_nw_dst", "nw_dst"},         {"mod_nw_tos", "nw_tos"},    {"mod_nw_ecn", "nw_ecn"},
    {"mod_nw_ttl", "nw_ttl"},         {"set_nw_ttl", "nw_ttl"},    {"mod_tp_src", "tp_src"},
    {"mod_tp_dst", "tp_dst"},         {"mod_vlan_vid", "dl_vlan"}, {"mod_vlan_pcp", "dl_vlan_pcp"},
    {"set_mpls_label", "mpls_label"}, {"set_mpls_tc", "mpls_tc"},  {"set_mpls_ttl", "mpls_ttl"},
    {"set_tunnel", "tun_id"},         {"set_tunnel64", "tun_id"},  {"write_metadata", "metadata"}};

constexpr std::pair<std::string_view, ActionKind> kBareActions[] = {
    {"in_port", ActionKind::InPort},   {"local", ActionKind::Local},
    {"flood", ActionKind::Flood},      {"all", ActionKind::All},
    {"pop_vlan", ActionKind::PopVlan}, {"strip_vlan", ActionKind::PopVlan},
    {"dec_ttl", ActionKind::DecTtl},   {"dec_mpls_ttl", ActionKind::DecMplsTtl}};

bool only_sends(const Actions& actions) {
  return std::all_of(actions.begin(), actions.end(),
                     [](const FlowAction& each) { return each.only_sends(); });
}

// Whether `later` starts by overwriting all that `earlier` has changed.
bool hides_changes(const Actions& earlier, const Actions& later) {
  Values written;
  for (auto each = later.begin(); each != later.end() && each->kind == ActionKind::Set; ++each)
    written[each->slot].overwrite(each->bits);
  return std::all_of(earlier.begin(), earlier.end(), [&](const FlowAction& each) {
    return each.only_sends() ||
           (each.kind == ActionKind::Set && (each.bits.mask & ~written[each.slot].mask) == 0);
  });
}

class ActionParser {
 public:
  ActionParser(Bridge& bridge, Listener& listener) : bridge_(bridge), listener_(listener) {}

  Actions parse(const std::vector<Word>& words) {
    Actions actions;
    std::string_view why_last;
    for (const Word& word : words) {
      if (++words_read_ > kMostWordsInFlow) word.key.fail("the flow has too many actions");
      // No flow hands an action set on, so there is never one to clear.
      if (word.key.is("note") || (word.key.is("clear_actions") && why_last.empty())) continue;
      if (word.key.is("exit") && depth_ == 0) break;
      if (!why_last.empty()) word.key.fail(fmt::format("weir cannot go on behind {}", why_last));
      if (word.key.is("drop")) {
        why_last = "drop";
        continue;
      }
      const Actions more = read(word);
      // The host gets one copy if both NORMAL and CONTROLLER lead there.
      if (word.key.is_among({"normal", "controller"}) && !more.empty() && !actions.empty() &&
          more[0].kind == ActionKind::Local && actions.back().kind == ActionKind::Local)
        continue;
      if (word.key.is_among({"group", "clone"}) && !only_sends(more))
        why_last = "a group or clone that changes the packet, since it cannot undo the changes";
      if (word.key.is("write_actions")) why_last = "write_actions, since it keeps no action set";
      if (!more.empty() && more.back().kind == ActionKind::Goto) {
        why_last = "a jump to another table";
        bridge_.jumps_in_copy = bridge_.jumps_in_copy || depth_ != 0;
      }
      actions.insert(actions.end(), more.begin(), more.end());
    }
    return actions;
  }

 private:
  Actions read(const Word& word) {
    const auto& [key, value] = word;
    if (!bridge_.knows_flooding && (key.is("flood") || (key.is("output") && value.is("flood"))))
      listener_.warning(key.at, "only `ovs-ofctl -O OpenFlow10 show` tells which ports have NO_FLOOD");
    for (const auto& [name, kind] : kBareActions) {
      if (key.is(name)) return {{kind, key.at}};
    }
    for (const auto& [name, field] : kSetters) {
      if (!key.is(name)) continue;
      const FieldSpelling spelling = find_spelling({field, key.at});
      return {set(key, spelling, spelling.parse(value))};
    }
    if (const Text port = key.is("output") ? value : key; port.is_among({"normal", "controller"}))
      return stand_in(port);
    if (key.is("output")) return {output(value)};
    if (key.is("set_field")) return {set_field(value)};
    if (key.is("load")) return {load(value)};
    if (key.is_among({"push_vlan", "push_mpls", "pop_mpls"})) return {with_ether_type(word)};
    if (key.is("goto_table")) return {{ActionKind::Goto, key.at, value.number(254)}};
    if (key.is("resubmit")) return {resubmit(value)};
    if (key.is("ct")) return parse_ct(word, bridge_);
    if (key.is("ct_clear")) return {{ActionKind::Set, key.at, 0, Slot::Tracked, {0, 1}}};
    if (key.is("group")) return group(value);
    if (key.is("clone")) return nested(key, split_words(value));
    if (key.is("write_actions") && depth_ == 0) return written_actions(word);
    if (key.is("bundle")) return {bundle(word)};
    // A bare port is an output. Without a list of ports, a name could as well be an unknown action.
    const bool is_port = key.chars.find_first_not_of("0123456789") == std::string_view::npos ||
                         key.chars.starts_with('"') ||
                         std::any_of(bridge_.ports.begin(), bridge_.ports.end(),
                                     [&](const Port& port) { return port.name == word.key.chars; });
    if (is_port && value.chars.empty()) return {output(key)};
    key.fail(fmt::format("weir has no action like {}{}", key.quoted(),
                         value.chars.empty() ? "; if it is a port, write output: before it" : ""));
  }

  // What the user has chosen in place of NORMAL or CONTROLLER.
  Actions stand_in(Text port) {
    const bool is_normal = port.is("normal");
    const Text verdict{is_normal ? bridge_.options.normal : bridge_.options.controller, port.at};
    if (verdict.chars.empty()) {
      port.fail(is_normal ? "weir does not learn MAC addresses, as NORMAL does; write flows to the ports, or "
                            "give a verdict with --normal"
                          : "weir has no OpenFlow controller to send to; give a verdict with --controller");
    }
    if (verdict.is("drop")) return {};
    if (verdict.is("pass")) return {{ActionKind::Local, port.at}};
    if (verdict.is("tx")) return {{ActionKind::InPort, port.at}};
    if (verdict.is("flood")) return read({verdict, {}});
    return {{ActionKind::Output, port.at,
             bridge_.find_port({verdict.chars.substr(kForwardPrefix.size()), port.at})}};
  }

  FlowAction output(Text port) {
    for (const auto& [name, kind] : kBareActions) {
      if (kind <= ActionKind::All && port.is(name)) return {kind, port.at};
    }
    if (port.chars.find_first_of("[=") != std::string_view::npos && !port.chars.starts_with('"'))
      port.fail("weir sends whole frames, and only to ports that the flow names");
    return {ActionKind::Output, port.at, bridge_.find_port(port)};
  }

  FlowAction set(Text name, const FieldSpelling& field, Masked bits) {
    for (const Slot fixed :
         {slot_of(Field::EthType), slot_of(Field::IpProto), slot_of(Field::IpFlags), slot_of(Field::TcpFlags),
          slot_of(Field::CtState), Slot::CtZone, Slot::BottomLabel}) {
      if (field.slot == fixed) name.fail(name.quoted() + " cannot be set");
    }
    if (field.slot == Slot::PacketMark)
      listener_.warning(name.at, "weir's mark is seen by later tables, but not by the kernel");
    return {ActionKind::Set, name.at, 0, field.slot, bits};
  }

  static std::pair<Text, Text> value_and_target(Text text) {
    if (text.chars.find("->") == std::string_view::npos) text.fail("expected VALUE->FIELD");
    return cut(text, "->");
  }

  FlowAction set_field(Text text) {
    const auto [value, name] = value_and_target(text);
    const FieldSpelling field = find_spelling(name);
    const Masked bits = field.parse(value);
    // Unlike mod_vlan_pcp, this adds no tag.
    const bool is_priority = field.form == FieldSpelling::Form::VlanPriority;
    return set(name, field,
               is_priority ? field.place({bits.value >> field.shift, bits.mask >> field.shift}) : bits);
  }

  FlowAction load(Text text) {
    const auto [value, target] = value_and_target(text);
    const auto [name, subscript] = cut(target, "[");
    const FieldSpelling field = find_spelling(name);
    // The thirteenth bit of vlan_vid is out of a load's reach.
    const unsigned width = field.slot == Slot::VlanTci && field.bits == 13 ? 12 : field.bits;
    const Text range = cut(subscript, "]").first;
    const auto [low, high] = cut(range, "..");
    const auto first = static_cast<unsigned>(range.chars.empty() ? 0 : low.number(width - 1));
    const auto last = static_cast<unsigned>(range.chars.empty()  ? width - 1
                                            : high.chars.empty() ? first
                                                                 : high.number(width - 1));
    if (last < first) range.fail("the range of bits must run upwards");
    const FieldValue ones = low_bits(last - first + 1);
    return set(name, field,
               field.place({FieldValue{value.number(static_cast<uint64_t>(ones))} << first, ones << first}));
  }

  static FlowAction with_ether_type(const Word& word) {
    const uint64_t type = word.value.number(UINT16_MAX);
    if (word.key.is("pop_mpls")) return {ActionKind::PopMpls, word.key.at, type};
    if (word.key.is("push_mpls")) {
      if (type != ether::kMpls) word.value.fail("weir pushes labels only as 0x8847");
      return {ActionKind::PushMpls, word.key.at, type};
    }
    if (type != 0x8100 && type != 0x88a8) word.value.fail("a VLAN tag's type is 0x8100 or 0x88a8");
    return {ActionKind::PushVlan, word.key.at, type};
  }

  static FlowAction resubmit(Text arguments) {
    const auto [port, rest] = cut(arguments, ",");
    const auto [table, more] = cut(rest, ",");
    if ((!port.chars.empty() && !port.is("in_port")) || !more.chars.empty() || table.chars.empty())
      arguments.fail("weir looks a packet up only as it is; expected resubmit(,TABLE)");
    return {ActionKind::Goto, arguments.at, table.number(254)};
  }

  Actions nested(Text place, const std::vector<Word>& words) {
    if (++depth_ > kDeepestGroup || ++words_read_ > kMostWordsInFlow)
      place.fail("the groups lead to each other, or to too many actions");
    Actions actions = parse(words);
    --depth_;
    return actions;
  }

  // In a flow that goes to no other table, they run last.
  Actions written_actions(const Word& word) {
    if (!bridge_.written_actions) bridge_.written_actions = word.key.at;
    const std::vector<Word> words = split_words(word.value);
    Actions actions = nested(word.key, words);
    if (words.size() != 1 || !words[0].key.is("group")) require_order_of_action_set(actions);
    return actions;
  }

  Actions group(Text id) {
    const auto found = bridge_.groups.find(id.number(UINT32_MAX));
    if (found == bridge_.groups.end())
      id.fail("this group is not in the file; add the output of `ovs-ofctl dump-groups`");
    const Text type = found->second.type;
    if (!type.is_among({"all", "indirect", "select"}))
      type.fail("weir has groups of the types all, indirect and select, but not " + type.quoted());
    std::vector<Actions> buckets;
    std::vector<uint64_t> weights;
    for (const Text& bucket : found->second.buckets) {
      std::vector<Word> words;
      weights.push_back(1);
      for (const Word& word : split_words(bucket)) {
        if (word.key.is("weight")) {
          weights.back() = word.value.number(UINT16_MAX);
        } else if (word.key.is("actions")) {
          for (const Word& first : split_words(word.value)) words.push_back(first);
        } else if (!word.key.is_among({"bucket_id", "watch_port", "watch_group"})) {
          words.push_back(word);
        }
      }
      buckets.push_back(nested(id, words));
      require_order_of_action_set(buckets.back());
    }
    return type.is("select") ? select(id, buckets, weights) : one_after_another(id, buckets);
  }

  // An action set, such as a bucket, runs in a fixed order whatever the order of writing.
  static void require_order_of_action_set(const Actions& actions) {
    constexpr ActionKind kOrder[] = {ActionKind::PopVlan,  ActionKind::PopMpls, ActionKind::PushMpls,
                                     ActionKind::PushVlan, ActionKind::DecTtl,  ActionKind::DecMplsTtl,
                                     ActionKind::Set};
    const auto rank = [&](const FlowAction& action) {
      return std::find(std::begin(kOrder), std::end(kOrder), action.kind) - kOrder;
    };
    for (size_t i = 1; i < actions.size(); ++i) {
      const FlowAction& before = actions[i - 1];
      const FlowAction& action = actions[i];
      const bool commute = before.kind == ActionKind::Set && action.kind == ActionKind::DecTtl &&
                           before.slot != slot_of(Field::IpTtl);
      if (rank(before) < rank(action) || commute ||
          (before.kind == action.kind && action.kind == ActionKind::Set))
        continue;
      throw InputError(
          "an action set runs each kind of action once: pops, pushes, dec_ttl, sets and one output; write it "
          "in that order",
          action.at);
    }
  }

  static Actions one_after_another(Text id, std::vector<Actions>& buckets) {
    std::stable_partition(buckets.begin(), buckets.end(), only_sends);
    Actions actions;
    for (const Actions& bucket : buckets) {
      if (!hides_changes(actions, bucket))
        id.fail("weir cannot undo one bucket's changes for the next; buckets may only set the same fields");
      actions.insert(actions.end(), bucket.begin(), bucket.end());
    }
    return actions;
  }

  Actions select(Text id, const std::vector<Actions>& buckets, const std::vector<uint64_t>& weights) {
    if (buckets.empty()) return {};
    if (buckets.size() == 1 && weights[0] != 0) return buckets[0];
    const uint64_t unit =
        std::accumulate(weights.begin(), weights.end(), uint64_t{0}, std::gcd<uint64_t, uint64_t>);
    if (unit == 0) id.fail("every bucket of this group has the weight 0");
    std::vector<PortId> ports;
    for (size_t i = 0; i < buckets.size(); ++i) {
      if (buckets[i].size() != 1 || buckets[i][0].kind != ActionKind::Output)
        id.fail("weir chooses only among ports, so each bucket of a select group must be one output");
      ports.insert(ports.end(), weights[i] / unit, buckets[i][0].number);
      if (ports.size() > kMaxPorts) id.fail("the weights are too fine; their ratio may have 256 parts");
    }
    return {choice(id, std::move(ports))};
  }

  FlowAction bundle(const Word& word) {
    const std::vector<Word> parts = split_words(word.value);
    if (parts.size() < 5 || !parts[2].key.is("hrw") || !parts[4].key.is_among({"members", "slaves"}))
      word.key.fail("expected bundle(FIELDS,BASIS,hrw,ofport,members:PORTS); weir has no active_backup");
    std::vector<PortId> ports = {bridge_.find_port(parts[4].value)};
    for (size_t i = 5; i < parts.size(); ++i) ports.push_back(bridge_.find_port(parts[i].key));
    return choice(word.key, std::move(ports));
  }

  FlowAction choice(Text place, std::vector<PortId> ports) {
    listener_.warning(place.at,
                      "weir chooses the port by its own flow hash, and does not avoid ports that are down");
    return {.kind = ActionKind::Choose, .at = place.at, .choices = std::move(ports)};
  }

  Bridge& bridge_;
  Listener& listener_;
  size_t words_read_ = 0;
  unsigned depth_ = 0;
};

}  // namespace

std::vector<FlowAction> parse_flow_actions(Text text, Bridge& bridge, Listener& listener) {
  return ActionParser(bridge, listener).parse(split_words(text));
}

}  // namespace weir::ovs
