#include "weir/pipeline/outputs.h"

#include <algorithm>

#include "weir/base/text.h"
#include "weir/packet/flow_hash.h"
#include "weir/pipeline/burst_hook.h"
#include "weir/pipeline/path_mtu.h"

namespace weir {
namespace {

std::vector<std::string_view> split_port_list(std::string_view names) {
  std::vector<std::string_view> parts;
  for (size_t start = 0; start <= names.size(); start += parts.back().size() + 1)
    parts.push_back(names.substr(start, names.find(kPortSeparator, start) - start));
  return parts;
}

class Mirror final : public Action {
 public:
  explicit Mirror(std::vector<PortIndex> ports) : ports_(std::move(ports)) {}

  void apply(Burst& burst, PacketMask packets, ActionRun& run) const noexcept override {
    uint64_t bytes = 0;
    for (const unsigned i : Bits(packets)) bytes += burst.wire_length(i);
    if (run.copies != nullptr) run.copies->add(std::popcount(packets) * ports_.size(), bytes * ports_.size());
    if (burst.copies == nullptr) return;
    for (const PortIndex port : ports_) run.path_mtu->send_copies(packets, port, *burst.copies);
  }

 private:
  std::vector<PortIndex> ports_;
};

// Hooks come first: an answer to a copy could reach another worker before the packet is on record.
class FurtherWaysOut final : public Action {
 public:
  explicit FurtherWaysOut(std::vector<PortIndex> ports) : mirror_(std::move(ports)) {}

  void apply(Burst& burst, PacketMask packets, ActionRun& run) const noexcept override {
    for (BurstHook* hook : run.hooks) packets = hook->before_copying(packets, run.drops);
    mirror_.apply(burst, packets, run);
  }

 private:
  Mirror mirror_;
};

class PortChoice final : public Action {
 public:
  explicit PortChoice(std::vector<PortIndex> ports) : ports_(std::move(ports)) {}

  void apply(Burst& burst, PacketMask packets, ActionRun& /*run*/) const noexcept override {
    uint32_t hashes[kMaxBurst];
    flow_hashes(burst, packets, hashes);
    for (const unsigned i : Bits(packets)) burst.out_port[i] = ports_[hashes[i] * ports_.size() >> 32];
    if (burst.copies != nullptr) avoid_dead_ports(burst, packets, hashes);
  }

 private:
  // Only the flows of those move. They choose by the bits that the first choice has left over.
  void avoid_dead_ports(Burst& burst, PacketMask packets, const uint32_t* hashes) const noexcept {
    PortIndex live[kMaxPorts];
    uint64_t count = 0;
    PacketMask stranded = 0;
    for (const PortIndex port : ports_) {
      if (burst.copies->is_up(port)) {
        live[count++] = port;
      } else {
        stranded |= packets_with(burst.out_port, port) & packets;
      }
    }
    for (const unsigned i : Bits(count != 0 ? stranded : 0))
      burst.out_port[i] = live[static_cast<uint32_t>(hashes[i] * ports_.size()) * count >> 32];
  }

  std::vector<PortIndex> ports_;
};

class MirrorType final : public ActionType {
 public:
  std::string_view name() const override { return "mirror"; }
  Effect effect() const override { return Effect::Directs; }

  Bytes parse(const Node& argument) const override {
    if (argument.kind() == Node::Kind::Empty) argument.fail("mirror needs a port; write {mirror: PORT}");
    return parse_port_list(argument);
  }
  std::string print(ByteView argument) const override { return print_port_list(argument); }
  void check_names(const Node& argument, const ActionContext& context) const override {
    check_port_list(argument, context.ports);
  }
  std::unique_ptr<Action> create(ByteView argument, const ActionContext& context) const override {
    return std::make_unique<Mirror>(find_ports(context.ports, argument));
  }
};

}  // namespace

PortIndex require_port(std::span<const std::string> ports, std::string_view name) {
  const auto found = std::find(ports.begin(), ports.end(), name);
  if (found != ports.end()) return static_cast<PortIndex>(found - ports.begin());
  const std::vector<std::string_view> names(ports.begin(), ports.end());
  throw InputError("there is no port " + quote_for_message(name) + suggest(name, names));
}

std::string parse_port_list(const Node& node) {
  const std::span<const Node> ports = node.one_or_more();
  if (ports.empty()) node.fail("the list of ports is empty; name at least one");
  if (ports.size() > kMaxPorts) ports[kMaxPorts].fail("a list may name at most 256 ports");
  std::string names;
  for (const Node& port : ports) {
    if (port.text().empty() || port.text().find(kPortSeparator) != std::string_view::npos)
      port.fail("unknown port " + quote_for_message(port.text()));
    if (!names.empty()) names += kPortSeparator;
    names += port.text();
  }
  return names;
}

void check_port_list(const Node& node, std::span<const std::string> ports) {
  for (const Node& port : node.one_or_more()) {
    if (std::find(ports.begin(), ports.end(), port.text()) != ports.end()) continue;
    const std::vector<std::string_view> choices(ports.begin(), ports.end());
    port.fail("unknown port " + quote_for_message(port.text()) + suggest(port.text(), choices));
  }
}

std::string print_port_list(std::string_view names) {
  if (names.find(kPortSeparator) == std::string_view::npos) return yaml_scalar(names);
  std::string out;
  for (const std::string_view name : split_port_list(names))
    out.append(out.empty() ? "[" : ", ").append(yaml_scalar(name));
  return out + ']';
}

std::vector<PortIndex> find_ports(std::span<const std::string> ports, std::string_view names) {
  std::vector<PortIndex> found;
  for (const std::string_view name : split_port_list(names)) found.push_back(require_port(ports, name));
  return found;
}

const ActionType& mirror_type() {
  static const MirrorType type;
  return type;
}

std::unique_ptr<Action> make_further_ways_out(std::vector<PortIndex> ports) {
  return std::make_unique<FurtherWaysOut>(std::move(ports));
}

std::unique_ptr<Action> make_port_choice(std::vector<PortIndex> ports) {
  return std::make_unique<PortChoice>(std::move(ports));
}

}  // namespace weir
