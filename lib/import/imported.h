#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace weir {

struct Imported {
  std::string yaml;                   // a whole rule file
  std::vector<std::string> warnings;  // each "FILE:LINE:COLUMN: warning: ..."
};

}  // namespace weir
