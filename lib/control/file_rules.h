#pragma once

#include "weir/config/config.h"

namespace weir::control {

// What the saved state must know of the rule file that it lies over.
struct FileRules {
  FileRules() = default;                                  // like no file
  FileRules(const Layout& layout, const Config& config);  // the file's layout, which it may have handed over

  uint64_t fingerprint = 0;  // of the rules, whatever their lines and comments
  std::vector<Bytes> names;  // for each stage, each behind its length
};

}  // namespace weir::control
