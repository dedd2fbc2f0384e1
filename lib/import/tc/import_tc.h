#pragma once

#include "weir/import/imported.h"

namespace weir {

struct TcImportOptions {
  std::vector<std::string> arguments;  // of the script
  bool skip_egress = false;            // filters on packets that leave get a warning, and not an error
};

// The ingress filters of a shell script or a `tc -batch` file, as a rule file. Throws InputError with a line,
// "FILE:LINE:COLUMN: ...", for each filter that it cannot express.
Imported import_tc(const std::filesystem::path& file, const TcImportOptions& options = {});
Imported import_tc_text(std::string_view script, const std::filesystem::path& file,
                        const TcImportOptions& options = {});

}  // namespace weir
