#pragma once

#include "weir/import/ovs/translation.h"

namespace weir::ovs {

// Gathers the changes and outputs of one rule, in order, and makes the last outputs its verdict. Port names
// are YAML scalars.
class RuleWriter {
 public:
  void set(Slot slot, Masked bits);
  void push_vlan(size_t type);
  void change(std::string action);
  void commit() { commits_ = true; }
  void mark(Masked bits) { mark_.overwrite(bits); }

  void output(std::string port);
  void output_to_host(Position at);
  bool has_output() const;
  void end_with(std::string verdict) { verdict_ = std::move(verdict); }

  // Throws InputError if the frame is needed again after going to the host.
  Deeds finish(std::optional<unsigned> table);

 private:
  struct Step {
    enum class Kind : uint8_t { Change, Output };
    Kind kind;
    std::string text;
  };

  void flush();
  std::string take_last_outputs();

  std::vector<Step> steps_;
  // Not yet among the steps, since more may join them.
  std::optional<size_t> new_tag_;
  Values sets_;
  Masked mark_;
  bool commits_ = false;

  std::optional<std::string> verdict_;
  std::optional<Position> to_host_;
  size_t steps_before_host_ = 0;
};

}  // namespace weir::ovs
