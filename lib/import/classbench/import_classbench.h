#pragma once

#include <filesystem>

#include "weir/import/imported.h"

namespace weir {

// The Nth rule becomes rN, and drops. Throws InputError as "FILE:LINE:COLUMN: ...".
Imported import_classbench(const std::filesystem::path& file);

}  // namespace weir
