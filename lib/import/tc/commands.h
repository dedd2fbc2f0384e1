#pragma once

#include "weir/import/tc/hook.h"

namespace weir::tc {

// Carries out tc commands on a model of the kernel's ingress filters.
class Kernel {
 public:
  // Relative file names start at `directory`.
  Kernel(std::filesystem::path directory, bool skips_egress, ScriptListener& listener)
      : directory_(std::move(directory)), skips_egress_(skips_egress), listener_(listener) {}

  // Passes over what has no bearing on filters. Throws InputError for the rest, unless weir can express it.
  void run(const Command& command);

  // Those with filters, each with the name for its stages, in the order of their first mention.
  std::vector<std::pair<std::string, const Hook*>> hooks() const;

 private:
  void filter(Arguments& arguments, const Command& command);
  void qdisc(const Command& command);
  Hook& hook(const std::string& name);

  std::filesystem::path directory_;
  bool skips_egress_;
  ScriptListener& listener_;
  std::map<std::string, Hook> hooks_;
  std::vector<std::string> order_;
  std::optional<std::string> netns_;  // of the filters so far
};

}  // namespace weir::tc
