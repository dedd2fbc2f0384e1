// A rule file, read and checked.
#pragma once

#include <deque>
#include <filesystem>
#include <memory>
#include <memory_resource>

#include "weir/base/error.h"
#include "weir/cls/sets/catalog.h"
#include "weir/packet/port_spec.h"
#include "weir/packet/run_spec.h"
#include "weir/pipeline/spec.h"

namespace weir {

inline constexpr unsigned kRuleFileVersion = 1;

// The daemon's own settings, as opposed to the policy's.
struct ControlSpec {
  std::string group;  // who may use the socket beside its owner; empty for nobody
  RunSpec run;
  bool operator==(const ControlSpec&) const = default;
};

// Owns what RuleSpecs point at, and keeps it in place.
struct RuleStorage {
  std::pmr::monotonic_buffer_resource bytes;
  std::deque<Treatment> treatments;
};

struct Config {
  std::filesystem::path file;
  std::vector<PortSpec> ports;
  HostSpec host;
  ControlSpec control;
  Layout layout;
  // For each stage of the layout, in the file's order, with sequences that rise and leave gaps.
  std::vector<std::vector<RuleSpec>> rules;
  std::vector<std::vector<uint32_t>> columns;  // where each of those rules starts on its line
  std::vector<std::string> warnings;           // each "FILE:LINE:COLUMN: warning: ..."
  std::unique_ptr<RuleStorage> storage;
  sets::Catalog sets;
  TypeMap extras;  // what modules keep of their sections beside layout.settings

  std::vector<std::string> port_names() const;
  Position position(size_t stage, size_t rule) const;
  std::string warning(Position at, std::string_view message) const;
};

// Both throw InputError as "FILE:LINE:COLUMN: what is wrong, and what would be right", with a line for each
// of the first few mistakes.
Config load_config(const std::filesystem::path& file);
Config parse_config(std::string_view text, const std::filesystem::path& file);

}  // namespace weir
