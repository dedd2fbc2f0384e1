#pragma once

#include <span>
#include <string>

#include "weir/config/config.h"
#include "weir/pipeline/module.h"

namespace weir {

// Writes a rule file piece by piece: begin, the modules' sections, each stage followed by its rules, and end.
// It only appends to `out`, which the caller may drain between calls.
class ConfigPrinter {
 public:
  explicit ConfigPrinter(std::string& out) : out_(out) {}

  void begin(std::span<const PortSpec> ports, const HostSpec& host, const ControlSpec& control);

  void stage(const StageSpec& stage);
  // `comment` is one line of text, which goes behind the rule.
  void rule(const RuleSpec& rule, std::string_view comment = {});
  void end(const Layout& layout);

 private:
  std::string& out_;
  const StageType* type_ = nullptr;  // of the stage being written

  bool has_rules_ = false;
};

std::string print_sections(const Module& module, const Config& config);
std::string print_config(const Config& config);
std::string print_host_entry(const Bytes& match);

}  // namespace weir
