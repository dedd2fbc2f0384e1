#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace weir {

struct Imported {
  std::string yaml;                   // a whole rule file
  std::vector<std::string> warnings;  // each "FILE:LINE:COLUMN: warning: ..."
};

// The Nth rule becomes rN, and drops. Throws InputError as "FILE:LINE:COLUMN: ...".
Imported import_classbench(const std::filesystem::path& file);

}  // namespace weir
