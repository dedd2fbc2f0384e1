// A bridge as its dumps describe it. It holds views of their text, and belongs to one thread.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "weir/import/ovs/fields.h"
#include "weir/import/ovs/import_ovs.h"

namespace weir::ovs {

inline constexpr std::string_view kForwardPrefix = "forward:";  // in OvsImportOptions

using PortId = size_t;  // an index into Bridge::ports

struct Tunnel {
  std::string type;  // vxlan, geneve or gre
  std::string local_ip;
  std::string remote_ip;        // empty if the flows set it
  std::optional<uint32_t> key;  // none if the flows set it
  bool sends_key = false;       // GRE need not
  unsigned udp_port = 0;
  std::string via;           // the interface that carries it
  std::string push_options;  // further keys of weir's action, each behind a comma
  unsigned id = 0;           // the value of Slot::Tunnel
  Position at;
};

struct Port {
  std::string name;
  std::optional<uint32_t> number;
  bool floods = true;
  std::optional<Tunnel> tunnel;
};

struct FlowAction {
  enum class Kind : uint8_t {
    Output,  // to port `number`
    InPort,
    Local,
    Flood,
    All,
    Choose,  // one of `choices`
    Set,     // `bits` of `slot`
    PushVlan,
    PopVlan,
    PushMpls,
    PopMpls,  // these three have an Ethernet type in `number`
    DecTtl,
    DecMplsTtl,
    Commit,  // `text` is weir's action, or empty for a ct(nat) that only translates
    Goto,    // to table `number`; only ever the last
  };

  Kind kind;
  Position at;
  size_t number = 0;
  Slot slot{};
  Masked bits;
  std::vector<PortId> choices;
  std::string text;

  bool only_sends() const { return kind <= Kind::Choose; }
};

struct Flow {
  Position at;
  unsigned table = 0;
  unsigned priority = 32768;
  Values match;  // in_port holds a PortId
  std::vector<FlowAction> actions;
  std::optional<unsigned> seconds_left;  // of a time-out, when the dump was taken
};

struct Group {
  Text type;
  std::vector<Text> buckets;
};

struct Bridge {
  enum class Fragments : uint8_t { Normal, NxMatch, Drop };

  OvsImportOptions options;
  std::vector<Port> ports;
  bool lists_ports = false;    // as opposed to knowing only those that the flows name
  bool knows_flooding = true;  // only OpenFlow 1.0 shows NO_FLOOD
  bool floods_local = false;
  bool all_includes_local = false;
  Fragments fragments = Fragments::Normal;
  std::map<uint64_t, Group> groups;
  std::vector<Flow> flows;
  std::optional<uint64_t> zone;  // of ct(), if any flow has it
  bool has_nat = false;
  std::optional<Position> lookup_without_nat;  // the first such ct()

  std::optional<Position> written_actions;  // the first write_actions
  bool jumps_in_copy = false;               // from a group or a clone, whose action set is never run

  // By number or name. Adds the port if there is no list.
  PortId find_port(Text name);
};

// Hears of mistakes and doubts, so that reading can go on behind them.
class Listener {
 public:
  virtual void error(const InputError& error) = 0;
  virtual void warning(Position at, const std::string& message) = 0;

  template <class Work>
  void attempt(Work work) {
    try {
      work();
    } catch (const InputError& failure) {
      error(failure);
    }
  }

 protected:
  ~Listener() = default;
};

// Later flows have replaced earlier ones of the same table, priority and match.
Bridge read_bridge(std::string_view text, const OvsImportOptions& options, Listener& listener);

Flow parse_flow(Text line, Bridge& bridge, Listener& listener);
// With groups written out.
std::vector<FlowAction> parse_flow_actions(Text text, Bridge& bridge, Listener& listener);
// The arguments of ct(), as the actions that they come to.
std::vector<FlowAction> parse_ct(const Word& word, Bridge& bridge);
// Reports the flows that would see other addresses under weir's NAT.
void check_translations(const Bridge& bridge, Listener& listener);
// A `tunnel=` line.
void parse_tunnel(Text line, Bridge& bridge);

}  // namespace weir::ovs
