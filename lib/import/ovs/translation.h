// From flows to the text of weir's rules.
#pragma once

#include "weir/import/ovs/cases.h"
#include "weir/import/ovs/mark_layout.h"

namespace weir::ovs {

struct Deeds {
  std::vector<std::string> actions;
  std::string verdict = "drop";
  std::optional<unsigned> table;  // if set, the packet goes on there, and `verdict` is unused
  bool operator==(const Deeds&) const = default;
};

struct DraftRule {
  std::string name;
  std::string match;  // the inside of the braces
  Deeds deeds;
  Position at;
  std::optional<unsigned> priority;
  std::optional<unsigned> seconds_left;
};

struct DraftStage {
  std::string name;
  std::vector<std::string> ports;
  std::vector<DraftRule> rules;
  bool is_u32 = false;  // each match is then one key
};

// The matches that together take the same packets. None if no packet could meet it.
std::vector<std::string> translate_match(const Values& match, const Bridge& bridge, const MarkLayout& marks,
                                         Position at);

// For the case in hand. Nothing if no packet is in that case.
std::optional<Deeds> translate_actions(const Flow& flow, Cases& cases, const Bridge& bridge,
                                       const MarkLayout& marks);

// Which unwrap what arrives for the tunnel ports, and pass the rest of their interfaces' traffic to the host.
std::vector<DraftStage> tunnel_stages(const Bridge& bridge, const MarkLayout& marks);

// `a, b` from a and b.
void append_item(std::string& list, std::string_view item);
std::string mark_action(Masked bits);

}  // namespace weir::ovs
