#pragma once

#include "weir/import/imported.h"

namespace weir {

// The flows of an Open vSwitch bridge, as `ovs-ofctl` dumps or takes them, as a rule file. Throws InputError
// with a line, "FILE:LINE:COLUMN: ...", for each flow that it cannot express.
Imported import_ovs(const std::filesystem::path& file);
Imported import_ovs_text(std::string_view text, const std::filesystem::path& file);

}  // namespace weir
