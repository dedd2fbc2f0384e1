#pragma once

#include "weir/cls/stage.h"
#include "weir/sdk/plugin.h"

namespace weir {

// `plugin` must outlive the type. Throws InputError, worded to follow the file's name, if it is of another
// version or incomplete.
std::unique_ptr<StageType> make_plugin_type(const weir_plugin& plugin, std::string file);

}  // namespace weir
