#pragma once

#include "weir/import/imported.h"

namespace weir {

// The ingress filters of a shell script or a `tc -batch` file, as a rule file. Throws InputError with a line,
// "FILE:LINE:COLUMN: ...", for each filter that it cannot express.
Imported import_tc(const std::filesystem::path& file);
Imported import_tc_text(std::string_view script, const std::filesystem::path& file);

}  // namespace weir
