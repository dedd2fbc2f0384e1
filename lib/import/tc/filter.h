// One tc filter, as the kernel would get it, and the parsers of each kind's options.
#pragma once

#include <filesystem>
#include <memory>

#include "weir/cls/u32/match.h"
#include "weir/import/tc/arguments.h"

namespace weir::tc {

// What a filter's actions take for granted about its packets.
struct Edits {
  bool any = false;  // there is a pedit
  bool ipv4 = false;
  bool ipv6 = false;
  bool ports = false;
  bool tcp = false;
  bool spoils_checksum = false;  // and no csum follows
  uint16_t new_tag_type = 0;     // of `vlan modify`
  uint16_t old_tag_type = 0;     // that it finds, if a push or a pop comes before it
};

// A filter's actions, and how they end.
struct Effect {
  enum class End : uint8_t { Pass, Drop, Redirect, Continue, Reclassify, GotoChain };

  End end = End::Pass;
  std::string device;                        // of Redirect
  uint32_t chain = 0;                        // of GotoChain
  std::vector<std::string> actions;          // as weir spells them
  std::vector<std::string> mirrors;          // the devices that they send copies to
  bool tracks = false;                       // one is `ct`
  std::shared_ptr<unsigned> policing_rules;  // if it polices: how many rules were made from it and its copies
  Edits edits;
};

struct FlowerOptions {
  std::map<Field, Term> terms;
  // How many VLAN tags a frame may have. tc, unlike weir, looks behind only those that the filter mentions.
  unsigned fewest_tags = 0;
  unsigned most_tags = 2;
};

struct Instruction {
  uint16_t code;
  uint8_t if_true;
  uint8_t if_false;
  uint32_t constant;
};

struct BpfOptions {
  std::vector<Instruction> program;
  bool direct_action = false;
};

// A u32 handle is a table of 12 bits, a bucket of 8 and a node of 12.
constexpr uint32_t table_of(uint32_t handle) { return handle >> 20; }
constexpr uint32_t bucket_of(uint32_t handle) { return handle >> 12 & 0xff; }
constexpr uint32_t node_of(uint32_t handle) { return handle & 0xfff; }

struct U32Options {
  std::vector<u32::Key> keys;  // aligned words, from Network or NextHeader
  bool has_selector = false;
  bool is_terminal = false;
  unsigned divisor = 0;  // if the command makes a table
  uint32_t home = 0;     // the handle given with `ht` and `sample`
  uint32_t linked_table = 0;
  u32::Link link;
};

struct Filter {
  Position at;
  uint32_t handle = 0;
  std::string in_device;
  Effect effect;
  // Only that of its kind is used.
  FlowerOptions flower;
  BpfOptions bpf;
  U32Options u32;
};

// The rates and bursts that follow `police`.
class PoliceOptions {
 public:
  bool take(Arguments& arguments);                       // false if the next word is none of them
  std::string action(const Arguments& arguments) const;  // as weir spells it

 private:
  uint64_t bits_a_second_ = 0;
  uint64_t burst_bytes_ = 0;
  uint64_t packets_a_second_ = 0;
  uint64_t burst_packets_ = 0;
};

// After `action`.
void parse_effect(Arguments& arguments, Effect& effect);

// After `action ct`, and after flower's `ct_state`.
void parse_ct(Arguments& arguments, Effect& effect);
void parse_ct_state(Arguments& arguments, FlowerOptions& options);

// After `action pedit`, and after `action csum`.
void parse_pedit(Arguments& arguments, Effect& effect);
void parse_csum(Arguments& arguments, Effect& effect);
// Throws InputError unless all that the filter selects has the headers that its actions change.
void check_edits(const Filter& filter, uint16_t protocol, ScriptListener& listener);

// Takes an option that every kind has, such as `action` or `skip_hw`. False if the next word is none.
bool parse_shared_option(Arguments& arguments, Filter& filter);

// Each takes all the words after the kind's name.
void parse_flower(Arguments& arguments, uint16_t protocol, Filter& filter);
void parse_bpf(Arguments& arguments, const std::filesystem::path& directory, Filter& filter);
void parse_u32(Arguments& arguments, Filter& filter);

uint32_t parse_u32_handle(const Arguments& arguments, std::string_view text);
void parse_selector(Arguments& arguments, std::vector<u32::Key>& keys);  // after `match` or `sample`

}  // namespace weir::tc
