#include "weir/import/ovs/bridge.h"

#include <fmt/core.h>

#include <algorithm>
#include <tuple>

#include "weir/base/text.h"
#include "weir/config/port_text.h"
#include "weir/packet/burst.h"

namespace weir::ovs {
namespace {

constexpr uint32_t kHighestPortNumber = 0xfeff;

// Reads the lines that are not flows: those of `ovs-ofctl show` and `dump-groups`, and the replies' headers.
class DescriptionReader {
 public:
  explicit DescriptionReader(Bridge& bridge) : bridge_(bridge) {}

  // False if the line is none of these.
  bool read(Text line) {
    const std::string_view chars = line.chars;
    const auto starts = [&](std::initializer_list<std::string_view> words) {
      return std::any_of(words.begin(), words.end(), [&](auto word) { return chars.starts_with(word); });
    };
    if (starts({"OFPT_FEATURES_REPLY (OF1.", "OFPST_PORT_DESC reply (OF1."})) bridge_.knows_flooding = false;
    if (starts({"OFPT_GET_CONFIG_REPLY"})) {
      read_fragment_mode(cut(cut(line, "frags=").second, " ").first);
    } else if (starts({"config:"})) {
      read_port_config(line.part(7));
    } else if (starts({"group_id=", "add group_id="})) {
      read_group(line);
    } else if (chars.find("): addr:") != std::string_view::npos) {
      read_port(cut(line, "): addr:").first);
    } else {
      return starts({"NXST_FLOW reply", "OFPST_FLOW reply", "NXST_GROUP_DESC reply", "OFPST_GROUP_DESC reply",
                     "OFPST_PORT_DESC reply", "OFPT_FEATURES_REPLY", "n_tables:", "capabilities:",
                     "actions: ", "state:", "current:", "advertised:", "supported:", "peer:", "speed:"});
    }
    return true;
  }

 private:
  void read_fragment_mode(Text mode) {
    if (!mode.is_among({"normal", "nx-match", "drop"}))
      mode.fail("weir cannot treat fragments as " + mode.quoted() + " does");
    if (mode.is("nx-match")) bridge_.fragments = Bridge::Fragments::NxMatch;
    if (mode.is("drop")) bridge_.fragments = Bridge::Fragments::Drop;
  }

  void read_port(Text text) {
    const auto [number, name] = cut(text, "(");
    bridge_.lists_ports = true;
    in_local_ = number.is("LOCAL");
    if (in_local_) {
      bridge_.floods_local = bridge_.all_includes_local = true;
      return;
    }
    if (!is_interface_name(name.chars))
      name.fail(fmt::format("{} is not an interface's name", name.quoted()));
    const Port port{std::string(name.chars), number.number(kHighestPortNumber)};
    for (const Port& other : bridge_.ports) {
      if (other.name == port.name || other.number == port.number)
        text.fail("this port's name or number is listed twice; give the ports of one bridge, once");
    }
    if (bridge_.ports.size() == kMaxPorts) text.fail(fmt::format("weir has at most {} ports", kMaxPorts));
    bridge_.ports.push_back(port);
  }

  void read_port_config(Text flags) {
    if (!in_local_ && bridge_.ports.empty()) flags.fail("expected a port's line before its config");
    for (const Word& flag : split_words(flags)) {
      if (flag.key.is_among({"NO_RECV", "NO_FWD"}))
        flag.key.fail("weir has no ports with " + flag.key.quoted());
      if (flag.key.is("NO_FLOOD")) (in_local_ ? bridge_.floods_local : bridge_.ports.back().floods) = false;
      // weir's `pass` goes by the port of arrival, which is up even if the bridge's own interface is not.
      if (flag.key.is("PORT_DOWN") && in_local_) bridge_.floods_local = bridge_.all_includes_local = false;
    }
  }

  void read_group(Text line) {
    auto [head, rest] = cut(line, "bucket=");
    Group group{head.part(0, 0), {}};
    uint64_t id = 0;
    for (const Word& word : split_words(head)) {
      if (word.key.is("group_id")) {
        id = word.value.number(UINT32_MAX);
      } else if (word.key.is("type")) {
        group.type = word.value;
      } else if (!word.key.is_among({"add", "selection_method", "selection_method_param", "fields"})) {
        word.key.fail("unknown key " + word.key.quoted() + " in a group");
      }
    }
    while (!rest.chars.empty()) std::tie(group.buckets.emplace_back(), rest) = cut(rest, "bucket=");
    if (!bridge_.groups.emplace(id, std::move(group)).second) line.fail("this group is defined twice");
  }

  Bridge& bridge_;
  bool in_local_ = false;
};

// Without blanks around them, comments and empty lines.
std::vector<Text> meaningful_lines(std::string_view text) {
  std::vector<Text> lines;
  for (uint32_t number = 1; !text.empty(); ++number) {
    const size_t size = std::min(text.find('\n'), text.size());
    Text line = cut({text.substr(0, size), {number, 1}}, "#").first;
    text.remove_prefix(std::min(size + 1, text.size()));
    line = line.part(line.chars.find_first_not_of(" \t\r"));
    if (!line.chars.empty()) lines.push_back(line.part(0, line.chars.find_last_not_of(" \t\r") + 1));
  }
  return lines;
}

void drop_replaced_flows(std::vector<Flow>& flows, Listener& listener) {
  const auto identity = [](const Flow* flow) { return std::tie(flow->table, flow->priority, flow->match); };
  const auto less = [&](const Flow* left, const Flow* right) { return identity(left) < identity(right); };
  std::map<const Flow*, size_t, decltype(less)> latest(less);
  std::vector<bool> replaced(flows.size());
  for (size_t i = 0; i < flows.size(); ++i) {
    const auto [entry, is_new] = latest.emplace(&flows[i], i);
    if (is_new) continue;
    replaced[entry->second] = true;
    listener.warning(flows[i].at,
                     fmt::format("this flow replaces that of line {}", flows[entry->second].at.line));
    entry->second = i;
  }
  std::vector<Flow> kept;
  for (size_t i = 0; i < flows.size(); ++i) {
    if (!replaced[i]) kept.push_back(std::move(flows[i]));
  }
  flows = std::move(kept);
}

}  // namespace

PortId Bridge::find_port(Text name) {
  if (name.chars.empty()) name.fail("the port is missing");
  if (name.is_among(
          {"NORMAL", "CONTROLLER", "TABLE", "NONE", "ANY", "UNSET", "LOCAL", "IN_PORT", "FLOOD", "ALL"}))
    name.fail(fmt::format("weir has nothing like the port {} here", name.quoted()));
  Port wanted;
  if (name.chars.find_first_not_of("0123456789") == std::string_view::npos) {
    const uint64_t number = parse_number(name.chars).value_or(UINT64_MAX);
    if (number > kHighestPortNumber) name.fail("write a reserved port by its name, such as LOCAL");
    wanted = {fmt::format("port{}", number), number};
  } else {
    const bool is_quoted = name.chars.size() > 2 && name.chars.starts_with('"') && name.chars.ends_with('"');
    wanted.name = is_quoted ? name.chars.substr(1, name.chars.size() - 2) : name.chars;
  }
  for (PortId id = 0; id < ports.size(); ++id) {
    if (wanted.number ? ports[id].number == wanted.number : ports[id].name == wanted.name) return id;
  }
  if (lists_ports) name.fail(fmt::format("the bridge's list of ports has no {}", name.quoted()));
  if (!is_interface_name(wanted.name) || wanted.name.find_first_of("[\\\"") != std::string::npos)
    name.fail(fmt::format("{} is not a port's number or an interface's name", name.quoted()));
  if (ports.size() == kMaxPorts) name.fail(fmt::format("weir has at most {} ports", kMaxPorts));
  ports.push_back(std::move(wanted));
  return ports.size() - 1;
}

Bridge read_bridge(std::string_view text, const OvsImportOptions& options, Listener& listener) {
  Bridge bridge{.options = options};
  DescriptionReader descriptions(bridge);
  // Flows name ports and groups that may be described further down.
  std::vector<Text> tunnels;
  std::vector<Text> flows;
  for (const Text& line : meaningful_lines(text)) {
    listener.attempt([&] {
      if (!descriptions.read(line)) (line.chars.starts_with("tunnel=") ? tunnels : flows).push_back(line);
    });
  }
  for (const Text& line : tunnels) listener.attempt([&] { parse_tunnel(line, bridge); });
  for (const Text& line : flows)
    listener.attempt([&] { bridge.flows.push_back(parse_flow(line, bridge, listener)); });
  if (bridge.written_actions && bridge.jumps_in_copy) {
    listener.error(
        InputError("write_actions may be without effect where a group or clone jumps to another table; write "
                   "the actions alone",
                   *bridge.written_actions));
  }
  drop_replaced_flows(bridge.flows, listener);
  return bridge;
}

}  // namespace weir::ovs
