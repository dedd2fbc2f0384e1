#pragma once

#include "weir/import/imported.h"

namespace weir {

// What becomes of things for which weir has nothing exact. Where one is left empty, they are errors.
struct OvsImportOptions {
  // In place of NORMAL and of CONTROLLER: drop, pass, tx, flood or forward:PORT.
  std::string normal;
  std::string controller;
  std::string idle;  // a flow with an idle time-out: `keep` it, or `end` it as if no packet came
};

// The flows of an Open vSwitch bridge, as `ovs-ofctl` dumps or takes them, as a rule file. Throws InputError
// with a line, "FILE:LINE:COLUMN: ...", for each flow that it cannot express.
Imported import_ovs(const std::filesystem::path& file, const OvsImportOptions& options = {});
Imported import_ovs_text(std::string_view text, const std::filesystem::path& file,
                         const OvsImportOptions& options = {});

}  // namespace weir
